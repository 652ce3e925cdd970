#include <memory>

#include "mil/draft.h"
#include "mil/slicing.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

class TensorInference : public ::testing::Test {
 protected:
  Var input(const Shape& shape, DType dtype = DType::fp32) {
    return b.input("x" + std::to_string(inputs_++), dtype, shape);
  }
  Shape shape_of(std::string_view kind, const Operands& operands) {
    return b.op(kind, operands).shape();
  }
  std::string refusal(std::string_view kind, const Operands& operands) {
    return error_of([&] { b.ops(kind, operands); });
  }
  // A `cond` whose branches give these values.
  Var either(Var yes, Var no) {
    mil::Op op = b.draft().make_op("cond", {{"pred", input({}, DType::boolean)}}, {});
    for (const Var result : {yes, no}) {
      op.blocks.push_back(b.draft().block([&] { return std::vector{result}; }));
    }
    return b.draft().append(std::move(op)).at(0);
  }

  Builder b;

 private:
  int inputs_ = 0;
};

TEST_F(TensorInference, ReshapeReadsZerosAndMinusOne) {
  EXPECT_EQ(shape_of("reshape", {{"x", input({2, 50})}, {"shape", {1, 0, -1, 0}}}),
            (Shape{1, 1, 2, 50}));
  EXPECT_EQ(shape_of("reshape", {{"x", input({kUnknown, 6})}, {"shape", {-1, 0}}}),
            (Shape{kUnknown, 6}));
  EXPECT_EQ(shape_of("reshape", {{"x", input({0, 4})}, {"shape", Shape{0}}}), Shape{0});
  EXPECT_THAT(refusal("reshape", {{"x", input({2, 3})}, {"shape", {4, -1}}}),
              HasSubstr("cannot reshape"));
  EXPECT_THAT(refusal("reshape", {{"x", input({2, 3})}, {"shape", {-1, -1}}}), HasSubstr("one -1"));
  b = Builder(Opset::ios16);
  EXPECT_THAT(refusal("reshape", {{"x", input({2, 50})}, {"shape", {1, 0, -1, 0}}}),
              HasSubstr("before iOS17"));
}

TEST_F(TensorInference, UnknownAxesStayUnknownAndTheRestKnown) {
  const Var x = input({kUnknown, 4, 6});
  const Var bounds = input({3}, DType::int32);
  EXPECT_EQ(shape_of("concat", {{"values", std::vector{x, input({2, 1, kUnknown})}}, {"axis", 1}}),
            (Shape{2, 5, 6}));
  EXPECT_EQ(shape_of("tile", {{"x", x}, {"reps", {2, 2, 1}}}), (Shape{kUnknown, 8, 6}));
  EXPECT_EQ(shape_of("pad", {{"x", x}, {"pad", {1, 1, 0, 0, 2, 0}}}), (Shape{kUnknown, 4, 8}));
  EXPECT_EQ(shape_of("flatten2d", {{"x", x}}), (Shape{kUnknown, 24}));
  EXPECT_EQ(shape_of("gather", {{"x", x}, {"indices", input({7, 2}, DType::int32)}}),
            (Shape{7, 2, 4, 6}));
  EXPECT_EQ(shape_of("slice_by_size", {{"x", x}, {"begin", bounds}, {"size", {1, -1, 2}}}),
            (Shape{1, kUnknown, 2}));
  EXPECT_EQ(shape_of("slice_by_index", {{"x", x}, {"begin", {0, 1, 0}}, {"end", {2, 3, 9}}}),
            (Shape{kUnknown, 2, 6}));
  EXPECT_EQ(shape_of("fill", {{"shape", bounds}}), Shape(3, kUnknown));
}

TEST_F(TensorInference, AnUnknownRankPassesThrough) {
  const Var x = b.op("fill", {{"shape", input({kUnknown}, DType::int32)}});
  EXPECT_FALSE(b.op("transpose", {{"x", x}, {"perm", {1, 0}}}).value().type.ranked);
  EXPECT_EQ(shape_of("shape", {{"x", x}}), Shape{kUnknown});
  EXPECT_EQ(shape_of("reshape", {{"x", x}, {"shape", {2, -1}}}), (Shape{2, kUnknown}));
}

TEST_F(TensorInference, RefusesWhatAKernelCouldNotRun) {
  const Var x = input({2, 3});
  EXPECT_THAT(refusal("transpose", {{"x", x}, {"perm", {1, -1}}}), HasSubstr("twice"));
  EXPECT_THAT(refusal("concat", {{"values", std::vector{x, input({3, 3})}}, {"axis", 1}}),
              HasSubstr("do not fit"));
  EXPECT_THAT(refusal("split", {{"x", x}, {"num_splits", 2}, {"axis", 1}}),
              HasSubstr("not a multiple of 2"));
  EXPECT_THAT(refusal("split", {{"x", x}, {"split_sizes", {1, 1}}, {"axis", 1}}),
              HasSubstr("add up to 2"));
  EXPECT_THAT(
      refusal("slice_update", {{"x", x}, {"update", x}, {"begin", {0, 0}}, {"end", {1, 3}}}),
      HasSubstr("'update'"));
  EXPECT_THAT(refusal("scatter", {{"data", x}, {"indices", Shape{0}}, {"updates", x}}),
              HasSubstr("'updates'"));
  EXPECT_THAT(refusal("gather_nd", {{"x", x}, {"indices", {0, 0, 0}}}), HasSubstr("3 coordinates"));
  EXPECT_THAT(refusal("range_1d", {{"start", 0}, {"end", 3}, {"step", 0}}), HasSubstr("'step'"));
}

TEST_F(TensorInference, ADefaultMayBeWrittenOutAsFp32) {
  const Var x = input({2}, DType::fp16);
  const auto padding = [&](float value) -> Operands {
    return {{"constant_val", floats({}, {value})}, {"x", x}, {"pad", {1, 1}}};
  };
  EXPECT_EQ(b.op("pad", padding(0)).dtype(), DType::fp16);
  EXPECT_THAT(refusal("pad", padding(1)), HasSubstr("must have one type"));
}

TEST_F(TensorInference, ASliceResolvesOnlyWhenItIsStatic) {
  const Var x = input({4, 6});
  const auto resolved = [&](const Operand& begin) {
    const Var y = b.op("slice_by_index", {{"x", x},
                                          {"begin", begin},
                                          {"end", {0, 0}},
                                          {"stride", {1, -2}},
                                          {"squeeze_mask", std::vector{true, false}}});
    return mil::resolve_slice(*y.value().producer);
  };
  EXPECT_EQ(resolved({-1, 9}), (mil::Slice{{3, 1, 1, true}, {5, -2, 3, false}}));
  EXPECT_FALSE(resolved(input({2}, DType::int32)));
}

TEST_F(TensorInference, BranchesAgreeInAllButLengths) {
  EXPECT_EQ(either(input({2, 3}), input({2, 4})).shape(), (Shape{2, kUnknown}));
  EXPECT_THAT(error_of([&] { either(input({2}), input({2}, DType::int32)); }),
              HasSubstr("the branches give"));
}

TEST_F(TensorInference, ListsAndStatesHoldOneType) {
  const Var list = b.op("make_list", {{"elem_shape", {2, 3}}});
  EXPECT_EQ(shape_of("list_gather", {{"ls", list}, {"indices", {0, 0}}}), (Shape{2, 2, 3}));
  EXPECT_THAT(refusal("list_write", {{"ls", list}, {"index", 0}, {"value", input({3})}}),
              HasSubstr("'value' must be"));
  const Var state = b.state("cache", DType::fp32, {2});
  EXPECT_TRUE(b.ops("write_state", {{"input", state}, {"data", input({2})}}).empty());
  EXPECT_THAT(refusal("write_state", {{"input", state}, {"data", input({3})}}),
              HasSubstr("'data' must be"));
}

TEST_F(TensorInference, AClassifierHasALabelForEachProbability) {
  mil::Type list{DType::string, {}, mil::Type::Kind::list};
  list.length = 2;
  const Var classes = b.draft().constant(
      "classes", list,
      std::make_shared<mil::Constant>(mil::Constant{Tensor::from_strings({2}, {"cat", "dog"})}));
  const std::vector<Var> results =
      b.ops("classify", {{"probabilities", input({1, 2})}, {"classes", classes}});
  EXPECT_EQ(results.at(0).dtype(), DType::string);
  EXPECT_EQ(results.at(1).value().type.kind, mil::Type::Kind::dictionary);
  EXPECT_THAT(refusal("classify", {{"probabilities", input({3})}, {"classes", classes}}),
              HasSubstr("there are 2 classes"));
}

}  // namespace
}  // namespace milane::testing

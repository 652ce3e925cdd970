// Expected values follow Apple's op definitions, and NumPy where those refer to it.

#include <array>
#include <map>
#include <numeric>

#include "base/random.h"
#include "base/shape.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

Tensor counted_up(const Shape& shape) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0.0F);
  return floats(shape, values);
}

Tensor moved(std::string_view kind, const Operands& operands, Opset opset = Opset::ios18) {
  return evaluate(kind, operands, opset).at(0);
}

Tensor slice_of_five(int begin, int end, int stride) {
  return moved("slice_by_index", {{"x", counted_up({5})},
                                  {"begin", Shape{begin}},
                                  {"end", Shape{end}},
                                  {"stride", Shape{stride}}});
}

TEST(SliceOps, ClampAndCountBackwardsAsPythonDoes) {
  EXPECT_EQ(slice_of_five(1, 100, 2), floats({2}, {1, 3}));
  EXPECT_EQ(slice_of_five(-100, -1, 3), floats({2}, {0, 3}));
  EXPECT_EQ(slice_of_five(100, -100, -2), floats({3}, {4, 2, 0}));
  EXPECT_EQ(slice_of_five(3, 0, -1), floats({3}, {3, 2, 1}));
  EXPECT_EQ(slice_of_five(2, 5, 2147483647), floats({1}, {2}));
  EXPECT_EQ(slice_of_five(3, 1, 1).shape(), Shape{0});
  EXPECT_THAT(error_of([] { slice_of_five(0, 1, 0); }), HasSubstr("stride"));
}

TEST(SliceOps, MasksIgnoreBoundsAndSqueeze) {
  EXPECT_EQ(moved("slice_by_index", {{"x", counted_up({2, 3})},
                                     {"begin", {-1, 1}},
                                     {"end", {0, 1}},
                                     {"stride", {1, -1}},
                                     {"begin_mask", std::vector{false, true}},
                                     {"end_mask", std::vector{false, true}},
                                     {"squeeze_mask", std::vector{true, false}}}),
            floats({3}, {5, 4, 3}));
}

TEST(SliceOps, SizesStayInsideTheTensor) {
  const auto sized = [](const Shape& begin, const Shape& size) {
    return moved("slice_by_size", {{"x", counted_up({2, 3})}, {"begin", begin}, {"size", size}});
  };
  EXPECT_EQ(sized({0, -2}, {-1, 1}), floats({2, 1}, {1, 4}));
  EXPECT_THAT(error_of([&] { sized({0, 2}, {1, 2}); }), HasSubstr("does not fit"));
  EXPECT_THAT(error_of([&] { sized({-3, 0}, {1, 1}); }), HasSubstr("does not fit"));
}

TEST(SliceOps, AnUpdateLeavesItsArgumentAlone) {
  const Tensor x = counted_up({5});
  EXPECT_EQ(moved("slice_update", {{"x", x},
                                   {"update", floats({2}, {8, 9})},
                                   {"begin", Shape{3}},
                                   {"end", Shape{0}},
                                   {"stride", Shape{-2}}}),
            floats({5}, {0, 9, 2, 8, 4}));
  EXPECT_EQ(x, counted_up({5}));
}

TEST(Rearrangements, TransposeMovesEachElementForEveryWidth) {
  Random random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const DType dtype = std::array{DType::uint8, DType::fp16, DType::int32}[trial % 3];
    Shape shape;
    Shape perm;
    for (std::int64_t axis = 0, rank = random.integer(1, 5); axis < rank; ++axis) {
      shape.push_back(random.integer(1, 3));
      perm.insert(perm.begin() + random.integer(0, axis), axis);
    }
    const Tensor y = moved("transpose", {{"x", counted_up(shape).to(dtype)}, {"perm", perm}});
    const Shape strides = strides_of(shape);
    Shape index(shape.size());
    for (std::int64_t i = 0; i < y.size(); ++i, advance(index, y.shape())) {
      std::int64_t source = 0;
      for (std::size_t axis = 0; axis < perm.size(); ++axis) {
        source += index[axis] * strides[perm[axis]];
      }
      ASSERT_EQ(y.at(i), source) << to_string(shape) << " by " << to_string(perm);
    }
  }
}

TEST(Rearrangements, DepthToSpaceAndPixelShuffleOrderChannelsDifferently) {
  const Tensor x = counted_up({1, 8, 1, 1});
  const Tensor blocks = moved("depth_to_space", {{"x", x}, {"block_size", 2}});
  const Tensor pixels = moved("pixel_shuffle", {{"x", x}, {"upscale_factor", 2}});
  EXPECT_EQ(blocks, floats({1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7}));
  EXPECT_EQ(pixels, counted_up({1, 2, 2, 2}));
  EXPECT_EQ(moved("space_to_depth", {{"x", blocks}, {"block_size", 2}}), x);
  EXPECT_EQ(moved("pixel_unshuffle", {{"x", pixels}, {"downscale_factor", 2}}), x);
}

// The last example of TensorFlow's `space_to_batch_nd`.
TEST(Rearrangements, SpaceToBatchPadsAndBatchToSpaceCrops) {
  const Tensor x = floats({2, 1, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16});
  const Tensor margins = ints({2, 2}, {0, 0, 2, 0});
  const Tensor y =
      moved("space_to_batch", {{"x", x}, {"block_shape", {2, 2}}, {"paddings", margins}});
  EXPECT_EQ(y, floats({8, 1, 1, 3}, {0, 1, 3, 0, 9,  11, 0, 2, 4, 0, 10, 12,
                                     0, 5, 7, 0, 13, 15, 0, 6, 8, 0, 14, 16}));
  EXPECT_EQ(moved("batch_to_space", {{"x", y}, {"block_shape", {2, 2}}, {"crops", margins}}), x);
}

TEST(Rearrangements, ReverseAndWindows) {
  const Tensor x = counted_up({2, 3});
  EXPECT_EQ(moved("reverse", {{"x", x}}), floats({2, 3}, {5, 4, 3, 2, 1, 0}));
  EXPECT_EQ(moved("reverse", {{"x", x}, {"axes", Shape{-1}}}), floats({2, 3}, {2, 1, 0, 5, 4, 3}));
  const auto sequences = [&](const Shape& lengths) {
    return moved("reverse_sequence", {{"x", x}, {"lengths", lengths}, {"seq_axis", 1}});
  };
  EXPECT_EQ(sequences({2, 0}), floats({2, 3}, {1, 0, 2, 3, 4, 5}));
  EXPECT_THAT(error_of([&] { sequences({4, 0}); }), HasSubstr("'lengths' holds 4"));
  EXPECT_EQ(
      moved("sliding_windows", {{"x", counted_up({6})}, {"axis", 0}, {"size", 3}, {"stride", 2}}),
      floats({2, 3}, {0, 1, 2, 2, 3, 4}));
}

TEST(Padding, FillsCornersInEveryMode) {
  const auto padded = [](std::string_view mode, const Shape& pad) {
    return moved("pad",
                 {{"x", counted_up({2, 3})}, {"pad", pad}, {"mode", mode}, {"constant_val", 9}});
  };
  EXPECT_EQ(padded("constant", {0, 1}), floats({2, 4}, {0, 1, 2, 9, 3, 4, 5, 9}));
  EXPECT_EQ(padded("reflect", {1, 0, 2, 1}),
            floats({3, 6}, {5, 4, 3, 4, 5, 4, 2, 1, 0, 1, 2, 1, 5, 4, 3, 4, 5, 4}));
  EXPECT_EQ(padded("replicate", {0, 1, 1, 1}),
            floats({3, 5}, {0, 0, 1, 2, 2, 3, 3, 4, 5, 5, 3, 3, 4, 5, 5}));
  EXPECT_THAT(error_of([&] { padded("reflect", {3, 0}); }), HasSubstr("cannot reflect 3"));
  EXPECT_THAT(error_of([&] { padded("constant", {-1, 0}); }), HasSubstr("negative"));
}

TEST(TensorOperations, TileAndSplit) {
  EXPECT_EQ(moved("tile", {{"x", counted_up({2, 1})}, {"reps", {2, 2}}}),
            floats({4, 2}, {0, 0, 1, 1, 0, 0, 1, 1}));
  EXPECT_THAT(evaluate("split", {{"x", counted_up({2, 3})}, {"split_sizes", {1, 2}}, {"axis", -1}}),
              ElementsAre(floats({2, 1}, {0, 3}), floats({2, 2}, {1, 2, 4, 5})));
}

TEST(TensorOperations, Generators) {
  EXPECT_EQ(moved("range_1d", {{"start", 5}, {"end", 0}, {"step", -2}}), ints({3}, {5, 3, 1}));
  EXPECT_EQ(moved("range_1d", {{"start", 5}, {"end", 0}, {"step", 1}}).shape(), Shape{0});
  EXPECT_EQ(moved("one_hot", {{"indices", {2, -1, 0}}, {"one_hot_vector_size", 3}, {"axis", 0}}),
            ints({3, 3}, {0, 0, 1, 0, 0, 0, 1, 0, 0}));
  EXPECT_EQ(moved("non_zero", {{"x", floats({2, 2}, {0, 3, -1, 0})}}), ints({2, 2}, {0, 1, 1, 0}));
  EXPECT_EQ(moved("fill", {{"shape", {1, 2}}}), floats({1, 2}, {0, 0}));
}

TEST(TensorOperations, BandPartAndCumsum) {
  EXPECT_EQ(moved("band_part", {{"x", counted_up({4, 2})}, {"lower", 1}, {"upper", 0}}),
            floats({4, 2}, {0, 0, 2, 3, 0, 5, 0, 0}));
  EXPECT_EQ(
      moved("cumsum",
            {{"x", ints({3, 2}, {1, 2, 3, 4, 5, 6})}, {"exclusive", true}, {"reverse", true}}),
      ints({3, 2}, {8, 10, 5, 6, 0, 0}));
}

TEST(Gathers, BatchAxesPairEachRowWithItsIndices) {
  const Tensor x = counted_up({2, 3});
  EXPECT_EQ(
      moved("gather",
            {{"x", x}, {"indices", ints({2, 2}, {2, 0, 1, -1})}, {"axis", 1}, {"batch_dims", 1}}),
      floats({2, 2}, {2, 0, 4, 5}));
  EXPECT_EQ(moved("gather_nd", {{"x", x}, {"indices", ints({2, 1}, {2, 0})}, {"batch_dims", 1}}),
            floats({2}, {2, 3}));
  EXPECT_EQ(moved("gather_along_axis", {{"x", x}, {"indices", ints({1, 3}, {1, 0, 1})}}),
            floats({1, 3}, {3, 1, 5}));
}

TEST(Gathers, NoIndexLeavesTheTensor) {
  for (const char* kind : {"gather", "gather_along_axis", "gather_nd"}) {
    const auto at = [&](int index, bool validate) {
      moved(kind,
            {{"x", counted_up({3})}, {"indices", Shape{index}}, {"validate_indices", validate}});
    };
    EXPECT_THAT(error_of([&] { at(3, false); }), HasSubstr("index 3 is out of bounds"));
    EXPECT_THAT(error_of([&] { at(-4, false); }), HasSubstr("index -4 is out of bounds"));
    EXPECT_THAT(error_of([&] { at(-1, true); }), HasSubstr("index -1 is out of bounds"));
  }
}

TEST(Scatters, RepeatedIndicesApplyInOrder) {
  const auto scattered = [](std::string_view mode, const Shape& indices) {
    return moved(
        "scatter",
        {{"data", ints({2}, {24, 1})}, {"indices", indices}, {"updates", {2, 3}}, {"mode", mode}});
  };
  const std::map<std::string, int> expected = {
      {"update", 3}, {"add", 29}, {"sub", 19}, {"mul", 144}, {"div", 4}, {"max", 24}, {"min", 2}};
  for (const auto& [mode, value] : expected) {
    EXPECT_EQ(scattered(mode, {0, 0}), ints({2}, {value, 1})) << mode;
  }
  EXPECT_THAT(error_of([&] { scattered("add", {0, 2}); }), HasSubstr("out of bounds"));
}

TEST(Scatters, CoordinatesSelectSlices) {
  EXPECT_EQ(moved("scatter_nd", {{"data", counted_up({2, 2})},
                                 {"indices", ints({1, 1}, {1})},
                                 {"updates", floats({1, 2}, {10, 20})}}),
            floats({2, 2}, {0, 1, 12, 23}));
}

}  // namespace
}  // namespace milane::testing

#include "mil/draft.h"
#include "mil/flops.h"
#include "mil/ops/require.h"
#include "mil/window.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

class ArithmeticTypes : public ::testing::Test {
 protected:
  Var input(Shape shape, DType dtype = DType::fp16) {
    return b_.input("x" + std::to_string(inputs_++), dtype, std::move(shape));
  }
  static Tensor weight(Shape shape, DType dtype = DType::fp16) { return {dtype, std::move(shape)}; }
  const mil::Op& op(std::string_view kind, const Operands& operands) {
    return *b_.ops(kind, operands)[0].value().producer;
  }
  Shape shape(std::string_view kind, const Operands& operands) {
    return op(kind, operands).result().shape();
  }
  std::string refusal(std::string_view kind, const Operands& operands) {
    return error_of([&] { op(kind, operands); });
  }

  Builder b_;
  int inputs_ = 0;
};

TEST_F(ArithmeticTypes, UnknownAxesStayUnknown) {
  const Var image = input({kUnknown, 4, kUnknown, 9});
  EXPECT_EQ(shape("conv", {{"x", image}, {"weight", weight({6, 2, 3, 3})}, {"groups", 2}}),
            Shape({kUnknown, 6, kUnknown, 7}));
  EXPECT_EQ(shape("conv_transpose",
                  {{"x", image}, {"weight", weight({4, 3, 3, 3})}, {"strides", {2, 2}}}),
            Shape({kUnknown, 3, kUnknown, 19}));
  EXPECT_EQ(
      shape("max_pool",
            {{"x", image}, {"kernel_sizes", {2, 2}}, {"strides", {2, 2}}, {"pad_type", "same"}}),
      Shape({kUnknown, 4, kUnknown, 5}));
  EXPECT_EQ(shape("matmul", {{"x", image}, {"y", input({3, 1, kUnknown, 2})}}),
            Shape({3, 4, kUnknown, 2}));
  EXPECT_EQ(shape("reduce_mean", {{"x", image}, {"axes", Shape{-2}}}), Shape({kUnknown, 4, 9}));
  EXPECT_EQ(shape("random_normal", {{"shape", input({2}, DType::int32)}}),
            Shape({kUnknown, kUnknown}));
}

TEST_F(ArithmeticTypes, UnknownRanksStayUnknown) {
  const Var x = b_.draft().parameter("x", mil::unranked_tensor(DType::fp16));
  for (const Var y : {x + x, b_.softmax(x), b_.matmul(x, x), b_.reduce("reduce_sum", x, {0}),
                      b_.unary("layer_norm", x)})
    EXPECT_FALSE(y.value().type.ranked);
}

TEST_F(ArithmeticTypes, WindowResolvesPadding) {
  const mil::Window window = mil::window_of(op("conv", {{"x", input({1, 2, 8, 7})},
                                                        {"weight", weight({4, 2, 3, 3})},
                                                        {"strides", {2, 1}},
                                                        {"dilations", {1, 2}},
                                                        {"pad_type", "same"}}));
  const auto summary = [](const mil::WindowAxis& axis) {
    return Shape{axis.pad_before, axis.pad_after, axis.output};
  };
  EXPECT_EQ(summary(window.as_3d()[0]), Shape({0, 0, 1}));
  EXPECT_EQ(summary(window.as_3d()[1]), Shape({0, 1, 4}));
  EXPECT_EQ(summary(window.as_3d()[2]), Shape({2, 2, 7}));
}

TEST_F(ArithmeticTypes, RefusesWindowsThatDoNotFit) {
  const Var x = input({1, 4, 5});
  const Tensor filter = weight({4, 4, 3});
  EXPECT_THAT(refusal("conv", {{"x", x}, {"weight", filter}, {"groups", 3}}),
              HasSubstr("[conv-groups]"));
  EXPECT_THAT(refusal("conv", {{"x", x}, {"weight", filter}, {"groups", 0}}),
              HasSubstr("[conv-groups]"));
  EXPECT_THAT(refusal("conv", {{"x", x}, {"weight", weight({3, 2, 3})}, {"groups", 2}}),
              HasSubstr("3 output channels"));
  EXPECT_THAT(refusal("conv", {{"x", x}, {"weight", filter}, {"groups", 2}}), HasSubstr("takes 8"));
  EXPECT_THAT(refusal("conv", {{"x", x}, {"weight", filter}, {"dilations", {1, 1}}}),
              HasSubstr("'dilations' has 2 elements"));
  EXPECT_THAT(refusal("conv", {{"x", x}, {"weight", filter}, {"strides", Shape{0}}}),
              HasSubstr("at least 1"));
  EXPECT_THAT(refusal("conv", {{"x", x}, {"weight", filter}, {"dilations", Shape{3}}}),
              HasSubstr("a window of 7"));
  EXPECT_THAT(refusal("conv", {{"x", x}, {"weight", filter}, {"bias", weight({3})}}),
              HasSubstr("'bias' has shape [3]"));
  EXPECT_THAT(
      refusal("conv_transpose", {{"x", x}, {"weight", filter}, {"output_shape", {2, 4, 7}}}),
      HasSubstr("output_shape"));
  EXPECT_THAT(refusal("avg_pool", {{"x", x}, {"kernel_sizes", Shape{2}}, {"pad_type", "full"}}),
              HasSubstr("pad_type is 'full'"));
}

TEST_F(ArithmeticTypes, RefusesWhatTheDefinitionsForbid) {
  const Var x = input({2, 3, 4});
  EXPECT_THAT(refusal("select", {{"cond", x}, {"a", x}, {"b", x}}), HasSubstr("[type-mismatch]"));
  EXPECT_THAT(refusal("clip", {{"x", x}, {"alpha", floats({}, {0})}, {"beta", floats({}, {1})}}),
              HasSubstr("one type"));
  EXPECT_THAT(
      refusal("layer_norm", {{"x", x}, {"gamma", weight({2, 3, 4})}, {"epsilon", floats({}, {1})}}),
      HasSubstr("one type"));
  EXPECT_THAT(refusal("layer_norm", {{"x", x}, {"axes", Shape{1}}, {"gamma", weight({4})}}),
              HasSubstr("needs [3]"));
  EXPECT_THAT(refusal("matmul", {{"x", x}, {"y", input({3, 4, 1})}}), HasSubstr("[type-mismatch]"));
  EXPECT_THAT(refusal("matmul", {{"x", x}, {"y", input({4, 1}, DType::fp32)}}),
              HasSubstr("only where one is constant"));
  EXPECT_THAT(refusal("reduce_sum", {{"x", x}, {"axes", {2, -1}}}), HasSubstr("axis 2 twice"));
  EXPECT_THAT(refusal("elu", {{"x", x}, {"alpha", weight({3})}}), HasSubstr("single value"));
  EXPECT_THAT(refusal("gelu", {{"x", x}, {"mode", "FAST"}}), HasSubstr("EXACT"));
  EXPECT_THAT(refusal("einsum", {{"values", std::vector{x, x}}, {"equation", "abc,abc->a"}}),
              HasSubstr("nchw,nwhu->nchu"));
  EXPECT_THAT(refusal("scaled_dot_product_attention",
                      {{"query", x}, {"key", x}, {"value", x}, {"attn_mask", input({5, 2, 3, 3})}}),
              HasSubstr("'attn_mask'"));
  EXPECT_THAT(refusal("rnn", {{"x", x},
                              {"initial_h", weight({3, 5})},
                              {"weight_ih", weight({5, 3})},
                              {"weight_hh", weight({5, 5})}}),
              HasSubstr("needs [5, 4]"));
}

TEST_F(ArithmeticTypes, WeightsMayBeComputedOnlyFromConstants) {
  const Var x = input({2, 3});
  const Var narrowed = b_.cast(b_.constant(weight({5, 3}, DType::fp32)), DType::fp16);
  EXPECT_EQ(b_.linear(x, narrowed).shape(), Shape({2, 5}));
  EXPECT_THAT(refusal("linear", {{"x", x}, {"weight", narrowed * input({1})}}),
              HasSubstr("'weight' must be constant"));
}

TEST_F(ArithmeticTypes, AcceptsTheFp32DefaultsThatCoremltoolsWrites) {
  const Var x = input({1, 2, 3});
  const Tensor channels = weight({2});
  const Tensor number = floats({}, {1e-5F});
  EXPECT_EQ(shape("batch_norm",
                  {{"x", x}, {"mean", channels}, {"variance", channels}, {"epsilon", number}}),
            x.shape());
  EXPECT_EQ(shape("instance_norm", {{"x", x}, {"gamma", channels}, {"epsilon", number}}),
            x.shape());
  EXPECT_EQ(
      shape("local_response_norm", {{"x", x}, {"size", 1}, {"alpha", weight({})}, {"k", number}}),
      x.shape());
}

TEST_F(ArithmeticTypes, LaterOpsetsAllowMore) {
  const auto first_allowed_in = [](Opset opset, std::string_view kind, const Operands& operands) {
    const auto earlier = static_cast<Opset>(static_cast<int>(opset) - 1);
    EXPECT_THAT(error_of([&] { Builder(earlier).ops(kind, operands); }),
                HasSubstr(std::string(kind)));
    EXPECT_NO_THROW(Builder(opset).ops(kind, operands));
  };
  const Tensor x = weight({1, 1, 1});
  first_allowed_in(Opset::ios16, "conv", {{"x", x}, {"weight", x}, {"pad_type", "same_lower"}});
  first_allowed_in(Opset::ios17, "conv", {{"x", x}, {"weight", x.to(DType::fp32)}});
  first_allowed_in(Opset::ios17, "rsqrt", {{"x", x}, {"epsilon", floats({}, {1})}});
  first_allowed_in(Opset::ios17, "cast", {{"x", x}, {"dtype", "uint8"}});
  first_allowed_in(Opset::ios17, "reduce_argmax", {{"x", x}, {"output_dtype", "uint16"}});
  first_allowed_in(Opset::ios18, "scaled_dot_product_attention",
                   {{"query", x}, {"key", x}, {"value", x}});
}

TEST_F(ArithmeticTypes, CountsFlops) {
  // ResNet-50's first layer has 118,013,952 multiply-adds.
  EXPECT_EQ(mil::flops(op("conv", {{"x", input({1, 3, 224, 224})},
                                   {"weight", weight({64, 3, 7, 7})},
                                   {"strides", {2, 2}},
                                   {"pad_type", "same"}})),
            2 * 118013952.0);
  EXPECT_EQ(mil::flops(op("conv_transpose",
                          {{"x", input({1, 4, 5})}, {"weight", weight({4, 3, 2})}, {"groups", 2}})),
            2 * 20 * 6);
  EXPECT_EQ(mil::flops(op("matmul", {{"x", input({kUnknown, 2, 3, 4})}, {"y", input({4, 5})}})),
            2 * 2 * 3 * 4 * 5);
  EXPECT_EQ(mil::flops(op("reduce_sum", {{"x", input({3, 4})}})), 12);
  EXPECT_EQ(mil::flops(op("cast", {{"x", input({3, 4})}, {"dtype", "fp32"}})), 0);
}

}  // namespace
}  // namespace milane::testing

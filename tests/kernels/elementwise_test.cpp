// Expected values follow from the formulas in Apple's op definitions.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/reference.h"
#include "mil/definition.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

constexpr float kElementNan = std::numeric_limits<float>::quiet_NaN();

Tensor apply_unary(std::string_view kind, const Tensor& x) { return evaluate(kind, {{"x", x}})[0]; }

Tensor apply_binary(std::string_view kind, const Tensor& x, const Tensor& y) {
  return evaluate(kind, {{"x", x}, {"y", y}})[0];
}

Tensor truth_values(Shape shape, const std::vector<std::int32_t>& values) {
  return ints(std::move(shape), values).to(DType::boolean);
}

TEST(Elementwise, RoundsTiesToEven) {
  const Tensor x = floats({6}, {-2.5, -1.2, 0.5, 1.5, 2.5, 3});
  EXPECT_EQ(apply_unary("round", x), floats({6}, {-2, -1, 0, 2, 2, 3}));
  EXPECT_EQ(apply_unary("ceil", x), floats({6}, {-2, -1, 1, 2, 3, 3}));
  EXPECT_EQ(apply_unary("floor", x), floats({6}, {-3, -2, 0, 1, 2, 3}));
}

TEST(Elementwise, LogicalOpsBroadcast) {
  const Tensor x = truth_values({2, 1}, {0, 1});
  const Tensor y = truth_values({2}, {0, 1});
  EXPECT_EQ(apply_binary("logical_and", x, y), truth_values({2, 2}, {0, 0, 0, 1}));
  EXPECT_EQ(apply_binary("logical_or", x, y), truth_values({2, 2}, {0, 1, 1, 1}));
  EXPECT_EQ(apply_binary("logical_xor", x, y), truth_values({2, 2}, {0, 1, 1, 0}));
  EXPECT_EQ(apply_unary("logical_not", y), truth_values({2}, {1, 0}));
}

TEST(Elementwise, BroadcastsScalarsMiddleAxesAndEmptyTensors) {
  EXPECT_EQ(apply_binary("sub", floats({}, {5}), floats({}, {2})), floats({}, {3}));
  EXPECT_EQ(apply_binary("add", floats({2, 1, 1}, {10, 20}), floats({3, 1}, {1, 2, 3})),
            floats({2, 3, 1}, {11, 12, 13, 21, 22, 23}));
  EXPECT_EQ(apply_binary("mul", Tensor(DType::fp32, {0, 1}), floats({2}, {1, 2})).shape(),
            Shape({0, 2}));
}

TEST(Elementwise, DivisionFollowsPython) {
  const Tensor x = ints({5}, {7, -7, 7, -7, 7});
  const Tensor y = ints({5}, {2, 2, -2, -2, 0});
  EXPECT_EQ(apply_binary("floor_div", x, y), ints({5}, {3, -4, -4, 3, 0}));
  EXPECT_EQ(apply_binary("mod", x, y), ints({5}, {1, 1, -1, -1, 0}));
  EXPECT_EQ(apply_binary("real_div", x, y), ints({5}, {3, -3, -3, 3, 0}));
  EXPECT_EQ(apply_binary("mod", floats({2}, {-7.5, 7.5}), floats({2}, {2, -2})),
            floats({2}, {0.5, -0.5}));
  EXPECT_EQ(apply_binary("floor_div", floats({}, {1}), floats({}, {0.1F})), floats({}, {9}));
}

TEST(Elementwise, IntegersAreExactAndWrap) {
  constexpr std::int32_t kLowest = std::numeric_limits<std::int32_t>::min();
  EXPECT_EQ(apply_binary("add", ints({2}, {16777216, 2147483647}), ints({}, {1})),
            ints({2}, {16777217, kLowest}));
  EXPECT_EQ(apply_binary("floor_div", ints({}, {kLowest}), ints({}, {-1})), ints({}, {kLowest}));
  EXPECT_EQ(apply_binary("equal", ints({}, {16777217}), ints({}, {16777216})),
            truth_values({}, {0}));
  EXPECT_EQ(apply_binary("pow", ints({4}, {3, -1, 2, 0}), ints({4}, {19, -3, -1, 0})),
            ints({4}, {1162261467, -1, 0, 1}));
  EXPECT_EQ(apply_unary("square", ints({}, {46339})), ints({}, {2147302921}));
  EXPECT_EQ(apply_unary("sign", ints({3}, {-4, 0, 9})), ints({3}, {-1, 0, 1}));
}

TEST(Elementwise, NanPassesThroughMaximumAndRelu) {
  const Tensor x = floats({2}, {kElementNan, 1});
  const Tensor y = floats({2}, {1, kElementNan});
  const Tensor both = floats({2}, {kElementNan, kElementNan});
  EXPECT_TRUE(is_close(apply_binary("maximum", x, y), both));
  EXPECT_TRUE(is_close(apply_binary("minimum", x, y), both));
  EXPECT_TRUE(is_close(apply_unary("relu", x), x));
}

TEST(Elementwise, DefaultEpsilonHasTheTypeOfX) {
  EXPECT_TRUE(is_close(apply_unary("log", floats({}, {0})), floats({}, {-103.27893F})));
  EXPECT_TRUE(is_close(apply_unary("log", halves({}, {0})), floats({}, {-HUGE_VALF})));
  EXPECT_TRUE(is_close(apply_unary("inverse", floats({}, {0})), floats({}, {1e4F})));
  EXPECT_TRUE(is_close(apply_unary("rsqrt", floats({}, {0})), floats({}, {1e6F})));
}

TEST(Elementwise, CastTruncatesAndTestsForZero) {
  const Tensor x = floats({4}, {-1.9F, 0, 0.25, 2.9F});
  EXPECT_EQ(evaluate("cast", {{"x", x}, {"dtype", "int32"}})[0], ints({4}, {-1, 0, 0, 2}));
  EXPECT_EQ(evaluate("cast", {{"x", x}, {"dtype", "bool"}})[0], truth_values({4}, {1, 0, 1, 1}));
}

TEST(Elementwise, SelectBroadcastsItsCondition) {
  EXPECT_EQ(evaluate("select", {{"cond", truth_values({2, 1}, {1, 0})},
                                {"a", halves({2}, {1, 2})},
                                {"b", halves({}, {9})}})[0],
            halves({2, 2}, {1, 2, 9, 9}));
}

TEST(Activation, StaysFiniteFarFromZero) {
  const Tensor x = floats({2}, {-200, 200});
  const Tensor ramp = floats({2}, {0, 200});
  EXPECT_TRUE(is_close(apply_unary("softplus", x), ramp));
  EXPECT_TRUE(is_close(apply_unary("silu", x), ramp));
  EXPECT_TRUE(is_close(apply_unary("sigmoid", x), floats({2}, {0, 1})));
  EXPECT_TRUE(is_close(apply_unary("softmax", x), floats({2}, {0, 1})));
}

TEST(Activation, GeluHasThreeModes) {
  const auto gelu = [](const char* mode) {
    return evaluate("gelu", {{"x", floats({2}, {-1, 2})}, {"mode", mode}})[0];
  };
  EXPECT_TRUE(is_close(gelu("EXACT"), floats({2}, {-0.15865525F, 1.9544997F})));
  EXPECT_TRUE(is_close(gelu("TANH_APPROXIMATION"), floats({2}, {-0.15880801F, 1.9545977F})));
  EXPECT_TRUE(is_close(gelu("SIGMOID_APPROXIMATION"), floats({2}, {-0.15420423F, 1.9356586F})));
}

TEST(Activation, PreluHasASlopeForEachChannel) {
  const Tensor x = floats({2, 2, 1, 1}, {-1, -1, 3, -4});
  EXPECT_EQ(evaluate("prelu", {{"x", x}, {"alpha", floats({2}, {0.5, 2})}})[0],
            floats({2, 2, 1, 1}, {-0.5, -2, 3, -8}));
}

TEST(Reduction, ReducesAnySetOfAxes) {
  const Tensor x = floats({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_EQ(evaluate("reduce_sum", {{"x", x}, {"axes", {-1, 0}}, {"keep_dims", true}})[0],
            floats({1, 2, 1}, {14, 22}));
  EXPECT_EQ(apply_unary("reduce_prod", x), floats({}, {40320}));
  EXPECT_EQ(evaluate("reduce_max", {{"x", x}, {"axes", Shape{}}})[0], x);
  EXPECT_EQ(evaluate("reduce_sum", {{"x", Tensor(DType::fp32, {2, 0})}, {"axes", Shape{1}}})[0],
            floats({2}, {0, 0}));
}

TEST(Reduction, SumsInAWiderType) {
  EXPECT_EQ(apply_unary("reduce_sum", Tensor::full(DType::fp16, {4096}, 1)), halves({}, {4096}));
  EXPECT_EQ(apply_unary("reduce_sum", ints({2}, {16777216, 1})), ints({}, {16777217}));
  EXPECT_TRUE(is_close(apply_unary("reduce_log_sum_exp", floats({2}, {1000, 1000})),
                       floats({}, {1000.6931F})));
}

TEST(Reduction, ArgmaxTakesTheFirstOfEquals) {
  const Tensor x = floats({2, 3}, {1, 5, 5, 2, kElementNan, 0});
  EXPECT_EQ(apply_unary("reduce_argmax", x), ints({2}, {1, 1}));
  EXPECT_EQ(evaluate("reduce_argmin", {{"x", x}, {"output_dtype", "uint16"}})[0],
            ints({2}, {0, 1}).to(DType::uint16));
}

TEST(Normalization, LayerNormWeightsFollowTheAxesInAscendingOrder) {
  // The lanes {0, 0, 2, 2} and {5, 1, 5, 1} have deviations 1 and 2.
  const Tensor x = floats({2, 2, 2}, {0, 0, 5, 1, 2, 2, 5, 1});
  EXPECT_TRUE(is_close(evaluate("layer_norm", {{"x", x},
                                               {"axes", {2, 0}},
                                               {"gamma", floats({2, 2}, {1, 2, 3, 4})},
                                               {"epsilon", 0.0}})[0],
                       floats({2, 2, 2}, {-1, -2, 1, -2, 3, 4, 3, -4})));
}

TEST(Normalization, EvenResponseWindowReachesDown) {
  // Sums of squares: 1, 1 + 4 and 4 + 9.
  const Operands operands = {
      {"x", floats({1, 3, 1}, {1, 2, 3})}, {"size", 2}, {"alpha", 2.0}, {"beta", 1.0}, {"k", 0.0}};
  EXPECT_TRUE(is_close(evaluate("local_response_norm", operands)[0],
                       floats({1, 3, 1}, {1, 2.0F / 5, 3.0F / 13})));
}

TEST(ArithmeticKernels, ExistForEveryDefinition) {
  const std::vector<std::string_view> families = {"activation", "convolution",   "elementwise",
                                                  "linear",     "normalization", "pool",
                                                  "random",     "recurrent",     "reduction"};
  int count = 0;
  for (const mil::OpDefinition* definition : mil::OpTable::instance().all(Opset::ios18)) {
    if (std::ranges::find(families, definition->family) == families.end()) continue;
    EXPECT_NE(kernels::KernelTable::reference().find(definition->name), nullptr)
        << definition->name;
    ++count;
  }
  EXPECT_GT(count, 90);
}

}  // namespace
}  // namespace milane::testing

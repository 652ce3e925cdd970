#include "engine/rules/ranges.h"

#include <cmath>

#include "base/random.h"
#include "base/text.h"
#include "support/expect.h"

namespace milane::engine {
namespace {

Var random_bounded_op(Builder& b, Random& random, Var x, Var y) {
  static const std::vector<std::string> unary =
      split("relu abs square exp floor tanh sigmoid softplus gelu silu softmax erf atan", ' ');
  static const std::vector<std::string> binary = split("add sub mul maximum minimum", ' ');
  const auto pick = [&](const std::vector<std::string>& kinds) {
    return kinds[random.integer(0, std::ssize(kinds) - 1)];
  };
  const auto weight = [&](Shape shape) {
    return b.constant(random.normal(DType::fp32, std::move(shape)));
  };
  switch (random.integer(0, 9)) {
    case 0:
      return b.linear(x, weight({8, 8}), weight({8}));
    case 1:
      return b.matmul(x, y);
    case 2:
      return b.op("layer_norm", {{"x", x}, {"axes", Shape{-1}}, {"gamma", weight({8})}});
    case 3:
      return x - b.reduce(random.uniform() < 0.5 ? "reduce_max" : "reduce_sum", x, {-1});
    case 4:
      return b.op("conv", {{"x", x}, {"weight", weight({8, 8, 3})}, {"pad_type", "same"}});
    case 5:
      return b.op("leaky_relu", {{"x", x / (b.unary("abs", y) + 0.5)}, {"alpha", random.normal()}});
    case 6:
    case 7:
      return b.binary(pick(binary), x, random.uniform() < 0.5 ? y : weight({8}));
    default:
      return b.unary(pick(unary), x);
  }
}

TEST(Ranges, HoldEveryValueOfRandomPrograms) {
  int bounded = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    Builder b;
    std::vector<Var> values{b.unary("tanh", b.input("x", DType::fp32, {1, 8, 8}))};
    for (int i = 0; i < 6; ++i)
      values.push_back(random_bounded_op(b, random, values.back(), values[random.integer(0, i)]));
    const Program program = b.build({{"y", values.back()}});
    const mil::Function& function = *program.module().function();
    Ranges proven(function);
    Ranges seen(function);
    seen.observe({random.normal(DType::fp32, {1, 8, 8}, 3)});
    for (const mil::Op* op : function.body.ops) {
      const Range bound = proven.of(op->result());
      const Range data = seen.of(op->result());
      if (!data.is_bounded()) break;
      const double rounding = 1e-5 * (1 + data.magnitude());
      EXPECT_LE(bound.low, data.low + rounding) << op->kind << ", seed " << seed;
      EXPECT_GE(bound.high, data.high - rounding) << op->kind << ", seed " << seed;
      bounded += bound.is_bounded() ? 1 : 0;
    }
  }
  EXPECT_GT(bounded, 400);
}

TEST(Ranges, ReadALargeWeightOnlyWhenAskedInFull) {
  Builder b;
  const Var x = b.unary("tanh", b.input("x", DType::fp16, {1, 256}));
  const Var y = b.linear(x, b.constant(Tensor::full(DType::fp16, {256, 256}, -0.5)));
  const Program program = b.build({{"y", y}});
  const mil::Function& function = *program.module().function();
  Ranges ranges(function);
  EXPECT_FALSE(ranges.quick(*function.body.outputs[0]).is_bounded());
  EXPECT_EQ(ranges.of(*function.body.outputs[0]).magnitude(), 128);
}

TEST(Ranges, FollowALongChainWithoutRecursion) {
  Builder b;
  Var x = b.unary("sigmoid", b.input("x", DType::fp32, {1}));
  const Var one = b.constant(Tensor::scalar(DType::fp32, 1));
  for (int i = 0; i < 20000; ++i) x = x + one;
  const Program program = b.build({{"y", x}});
  const mil::Function& function = *program.module().function();
  EXPECT_EQ(Ranges(function).of(*function.body.outputs[0]).high, 20001);
}

TEST(Ranges, OfDataIgnoreNaN) {
  const Range range = Range::of(testing::floats({3}, {-2, NAN, 5}));
  EXPECT_EQ(range.low, -2);
  EXPECT_EQ(range.high, 5);
}

}  // namespace
}  // namespace milane::engine

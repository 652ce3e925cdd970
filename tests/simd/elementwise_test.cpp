#include <cmath>
#include <limits>

#include "trial.h"

namespace milane::testing {
namespace {

/// Both signs of magnitudes from 1e-30 to 1e30, densest near 1, and the special values.
Tensor wide_range() {
  std::vector<float> values{0.0F, INFINITY, NAN, 87.5F, 88.5F, 88.8F, 65519.0F, 65520.0F, 3e-8F};
  for (int i = -300; i <= 300; ++i) values.push_back(std::exp(std::sinh(i / 61.0F)));
  for (std::size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return floats({std::ssize(values)}, values);
}

TEST(CpuElementwise, FunctionsAreAccurateOverTheWholeRange) {
  Trial t;
  const Var x = t.input(wide_range());
  for (const char* kind :
       {"abs", "floor", "ceil", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "tanh", "erf",
        "sigmoid", "relu", "relu6", "square", "inverse", "softsign", "softplus"}) {
    t.output(t.b.unary(kind, x));
  }
  t.output(t.b.op("elu", {{"x", x}, {"alpha", 1.0}}));
  const Var finite = t.b.op("clip", {{"x", x}, {"alpha", -1e30}, {"beta", 1e30}});
  t.output(t.b.unary("silu", finite));
  for (const char* mode : {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"}) {
    t.output(t.b.op("gelu", {{"x", finite}, {"mode", mode}}));
  }
  t.check(1e-6);
}

TEST(CpuElementwise, ACastRoundsExactly) {
  Trial t;
  const Var x = t.input(wide_range());
  t.output(t.b.cast(t.b.cast(x, DType::fp16), DType::fp32));
  t.output(t.b.cast(x, DType::fp16));
  t.output(t.b.cast(x, DType::boolean));
  t.output(t.b.cast(t.input(wide_range().to(DType::fp16)), DType::fp32));
  t.output(t.b.cast(t.input(ints({3}, {-7, 2049, 1 << 30})), DType::fp16));
  t.check(0);
}

TEST(CpuElementwise, ParametricActivationsMatch) {
  Trial t;
  const Var x = t.input({3, 37}) * 3;
  for (const char* kind : {"leaky_relu", "threshold", "thresholded_relu", "elu"}) {
    t.output(t.b.op(kind, {{"x", x}, {"alpha", 0.3}}));
  }
  for (const char* kind : {"clamped_relu", "scaled_tanh", "linear_activation", "sigmoid_hard"}) {
    t.output(t.b.op(kind, {{"x", x}, {"alpha", 0.3}, {"beta", 0.8}}));
  }
  for (const double exponent : {2.0, 3.0, -1.0, 0.5}) t.output(t.b.binary("pow", x, exponent));
  t.check();
}

TEST(CpuElementwise, BinaryOpsBroadcastAndKeepNaN) {
  Trial t;
  const Var x = t.input(floats({5, 1}, {NAN, 1, -2, INFINITY, 0}));
  const Var y = t.input(floats({9}, {NAN, 1, -2, INFINITY, 0, 3, -INFINITY, 0.5F, 2}));
  for (const char* kind : {"add", "sub", "mul", "real_div", "pow", "minimum", "maximum", "less",
                           "less_equal", "greater", "greater_equal", "equal", "not_equal"}) {
    t.output(t.b.binary(kind, x, y));
  }
  const Var low = t.b.binary("less", x, y);
  const Var positive = t.b.unary("logical_not", t.b.binary("less_equal", y, 0));
  for (const char* kind : {"logical_and", "logical_or", "logical_xor"}) {
    t.output(t.b.select(t.b.binary(kind, low, positive), x, y));
  }
  t.check();
}

TEST(CpuElementwise, IntegersAreExact) {
  Trial t;
  const std::vector<std::int32_t> values{0,        -1,       7,          INT32_MAX, INT32_MIN,
                                         16777217, 16777216, 0x7F800001, -9};
  const Var x = t.input(ints({9, 1}, values));
  const Var y = t.input(ints({9}, values));
  for (const char* kind : {"add", "sub", "mul", "minimum", "maximum", "less", "less_equal",
                           "greater", "greater_equal", "equal", "not_equal"}) {
    t.output(t.b.binary(kind, x, y));
  }
  t.output(t.b.select(t.b.binary("less", x, 0), y + 16777217, x));
  t.output(t.b.cast(t.input(wide_range()), DType::int32));
  t.output(t.b.cast(y, DType::fp32));
  t.output(t.b.cast(y, DType::boolean));
  t.check(0);
}

TEST(CpuElementwise, AChainIsOnePass) {
  for (const Shape& shape : {Shape{3, 5, 7}, Shape{2, 3, 2100}, Shape{3, 400, 9}}) {
    Trial t;
    const Var gate = t.b.unary("sigmoid", t.input(shape) * t.input({shape[1], 1}));
    t.output(gate * (1 - gate) + t.input({shape[2]}));
    t.check();
    EXPECT_EQ(t.steps().size(), 1);
  }
}

TEST(CpuRows, ReductionsMatchOnEachSetOfAxesAndLayout) {
  Trial t;
  const Var x = t.input({3, 37, 5, 11});
  for (const Var view : {x, t.b.transpose(x, {2, 0, 3, 1}), t.b.slice(x, 3, 2, 7)}) {
    for (const Shape& axes : {Shape{3}, Shape{1}, Shape{0, 2}, Shape{1, 2}, Shape{0, 1, 2, 3}}) {
      for (const char* kind : {"reduce_mean", "reduce_max", "reduce_min", "reduce_l1_norm",
                               "reduce_l2_norm", "reduce_log_sum_exp"}) {
        t.output(t.b.reduce(kind, view, axes, axes.size() == 1));
      }
    }
  }
  t.check();
}

TEST(CpuRows, LongSumsKeepTheirPrecision) {
  Trial t;
  const Var x = t.input(Tensor::full(DType::fp32, {30011, 5}, 0.1));
  t.output(t.b.reduce("reduce_sum", x, {0}));
  t.output(t.b.reduce("reduce_sum", x, {0, 1}));
  t.check(1e-5);
}

TEST(CpuRows, SoftmaxAndNormsMatch) {
  Trial t;
  const Var x = t.input({2, 19, 3, 37}) * 4 + 10;
  for (const std::int64_t axis : {0, 1, 3}) t.output(t.b.softmax(x, axis));
  t.output(t.b.softmax(t.input(floats({3, 2}, {-INFINITY, 1, -INFINITY, -INFINITY, NAN, 0}))));
  t.output(t.b.op("layer_norm", {{"x", x}, {"axes", {1, 3}}, {"gamma", t.weight({19, 37})}}));
  t.output(t.b.op("layer_norm", {{"x", x}, {"axes", {3}}, {"beta", t.weight({37})}}));
  const Var gamma = t.weight({19});
  t.output(t.b.op("instance_norm", {{"x", x}, {"gamma", gamma}, {"beta", t.weight({19})}}));
  t.output(t.b.op("batch_norm", {{"x", x},
                                 {"mean", t.weight({19})},
                                 {"variance", t.random.uniform(DType::fp32, {19}, 1, 2)},
                                 {"gamma", gamma}}));
  t.check();
}

TEST(CpuRows, RmsNormIsOneStep) {
  Trial t;
  const Var x = t.input({5, 75});
  const Var inverse = t.b.unary("rsqrt", t.b.reduce("reduce_mean", x * x, {-1}) + 0.01);
  t.output(x * inverse * t.weight({75}));
  t.check();
  EXPECT_EQ(t.steps().size(), 1);
}

}  // namespace
}  // namespace milane::testing

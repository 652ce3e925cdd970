#include "nn/models/blocks.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace milane::nn {
namespace {

constexpr double kLeastNormalHalf = 0x1p-14;

/// The largest magnitude in each row, but no less than `least`.
Var row_peaks(Builder& b, Var x, double least) {
  return b.binary("maximum", b.reduce("reduce_max", b.unary("abs", x), {-1}), least);
}

/// fp16 squares overflow from 256, and trained models reach 30,000. So each row is first divided
/// by its peak, and epsilon by the peak's square, which leaves the result the same.
Var normalize_in_range(Builder& b, Var x, double epsilon, bool centre) {
  const double root_epsilon = std::sqrt(epsilon);
  const Var peak = row_peaks(b, x, std::max(root_epsilon, kLeastNormalHalf));
  Var y = x / peak;
  if (centre) y = y - b.reduce("reduce_mean", y, {-1});
  const Var floor = root_epsilon / peak;
  const Var variance = b.reduce("reduce_mean", y * y, {-1}) + floor * floor;
  return y / b.unary("sqrt", b.binary("maximum", variance, kLeastNormalHalf));
}

Var channel_weights(Blocks& blocks, Var x, std::string name, Parameter::Role role) {
  return blocks.weights.get(blocks.b, {std::move(name), {x.dim(-1)}, role}, x.dtype());
}

Var product(Blocks& blocks, Var x, const Projection& projection) {
  Parameter matrix{projection.name + ".weight",
                   {projection.outputs, x.dim(-1)},
                   projection.layout,
                   blocks.config.init_deviation * projection.init_scale};
  if (matrix.role == Parameter::Role::transposed) std::swap(matrix.shape[0], matrix.shape[1]);
  return blocks.weights.project(blocks.b, x, matrix);
}

Var with_bias(Blocks& blocks, Var y, const Projection& projection) {
  if (!projection.bias) return y;
  return y + channel_weights(blocks, y, projection.name + ".bias", Parameter::Role::bias);
}

/// x/2 * (1 + tanh(t)). The engine's tables for `silu` and `gelu` are coarsest near zero, where
/// most activations lie; its `tanh` is four to nine times finer, and here its error shrinks with x.
Var gate_by_tanh(Builder& b, Var half_x, Var t) { return half_x + half_x * b.unary("tanh", t); }

}  // namespace

Var Blocks::project(Var x, const Projection& projection) {
  return with_bias(*this, product(*this, x, projection), projection);
}

Var Blocks::project_out(Var x, const Projection& projection) {
  if (x.dtype() != DType::fp16 || !scale_rows) return project(x, projection);
  // The accumulator counts in steps of 2^-16 up to 2^15. With a row's peak at 16, its products lie
  // well above the step, and a sum fits while a row of weights has a 1-norm under 2048.
  const Var unit = row_peaks(b, x, 16 * kLeastNormalHalf) * (1.0 / 16);
  return with_bias(*this, product(*this, x / unit, projection) * unit, projection);
}

Var Blocks::rms_norm(Var x, const std::string& name) {
  const Var gain = channel_weights(*this, x, name + ".weight", Parameter::Role::gain);
  if (x.dtype() == DType::fp16) return normalize_in_range(b, x, config.norm_epsilon, false) * gain;
  const Var variance = b.reduce("reduce_mean", x * x, {-1}) + config.norm_epsilon;
  return x * b.op("rsqrt", {{"x", variance}, {"epsilon", 0.0}}) * gain;
}

Var Blocks::layer_norm(Var x, const std::string& name) {
  const Var gain = channel_weights(*this, x, name + ".weight", Parameter::Role::gain);
  const Var bias = channel_weights(*this, x, name + ".bias", Parameter::Role::bias);
  const double epsilon = config.norm_epsilon;
  if (x.dtype() == DType::fp16) return normalize_in_range(b, x, epsilon, true) * gain + bias;
  return b.op("layer_norm", {{"x", x}, {"axes", Shape{-1}}, {"epsilon", epsilon}}) * gain + bias;
}

Var Blocks::activate(Var x) {
  if (config.activation == Activation::relu) return b.unary("relu", x);
  if (config.activation == Activation::gelu) return b.op("gelu", {{"x", x}, {"mode", "EXACT"}});
  const bool silu = config.activation == Activation::silu;
  if (x.dtype() != DType::fp16)
    return silu ? b.unary("silu", x) : b.op("gelu", {{"x", x}, {"mode", "TANH_APPROXIMATION"}});

  const Var half_x = x * 0.5;
  if (silu) return gate_by_tanh(b, half_x, half_x);
  // tanh is 1 long before 8, and the cube would overflow from 41.
  const Var near = b.op("clip", {{"x", x}, {"alpha", -8.0}, {"beta", 8.0}});
  const double slope = std::sqrt(2 / std::numbers::pi);
  return gate_by_tanh(b, half_x, near * (near * near * (0.044715 * slope) + slope));
}

}  // namespace milane::nn

#include <span>
#include <vector>

#include "lab/samples/samples.h"

namespace milane::lab {
namespace {

Var blockwise_weight(Sketch& b) {
  return b.op("constexpr_blockwise_shift_scale",
              {{"data", b.bytes({32, 32})}, {"scale", Tensor::full(DType::fp16, {32, 2}, 0.25)}});
}

Var norm_between_reshapes(Sketch& b, std::int64_t rows, std::int64_t width,
                          bool is_uniform = false) {
  const Var x = b.reshape(b.in({rows, width}), {rows, width, 1, 1});
  const Var unit = x / b.unary("sqrt", b.reduce("reduce_mean", x * x, {1}));
  const Shape channels{1, width, 1, 1};
  return b.reshape(unit * (is_uniform ? b.full(channels, 2) : b.stored(channels)), {rows, width});
}

Var swap_halves(Sketch& b, std::int64_t axis, bool negates) {
  const Var x = b.in({1, 2, 64, 64});
  const Var second = b.slice(x, axis, 32, 32);
  return b.concat({negates ? second * -1.0 : second, b.slice(x, axis, 0, 32)}, axis);
}

Var branches(Sketch& b, int count) {
  const Var x = b.in({1, 32});
  std::vector<Var> parts;
  for (int i = 0; i < count; ++i) parts.push_back(x + i);
  return b.concat(parts, 0);
}

}  // namespace

std::span<const RuleSample> rule_samples() {
  using enum Level;
  using S = Sketch&;
  // clang-format off
  static const std::vector<RuleSample> samples = {
  {"missing-param", "m2", error, [](S b, bool bad) { return bad ? b.unary("log", b.in({4})) : b.log(b.in({4})); }},
  {"missing-param", "m5", error, [](S b, bool bad) {
     return bad ? b.unary("gelu", b.in({4})) : b.op("gelu", {{"x", b.in({4})}, {"mode", "EXACT"}}); }},
  {"op-unsupported", "m5", error, [](S b, bool bad) { return b.unary(bad ? "tan" : "atan", b.in({4})); }},
  {"op-family", "m2", error, [](S b, bool bad) { return b.unary(bad ? "sin" : "atan", b.in({4})); }},
  {"op-disputed", "m4", warning, [](S b, bool bad) { return b.unary(bad ? "cumsum" : "reduce_sum", b.in({4})); }},
  {"topk-k", "m4", warning, [](S b, bool bad) { return b.ops("topk", {{"x", b.in({32})}, {"k", bad ? 4 : 5}})[0]; }},
  {"pad-axis", "m4", warning, [](S b, bool bad) {
     return b.pad(b.in({1, 4, 4, 4}), {0, 0, bad ? 1 : 0, 0, 1, 1, 1, 1}, "constant"); }},
  {"pad-axis", "m1", warning, [](S b, bool bad) { return b.pad(b.in({1, 4, 4, 4}), {1, 1}, bad ? "reflect" : "replicate"); }},
  {"compute-dtype", "m4", warning, [](S b, bool bad) {
     return b.unary("relu", b.cast(b.in({4}, DType::fp32), bad ? DType::fp32 : DType::fp16)); }},
  {"dim-limit", "m3", error, [](S b, bool bad) { return b.in({1, 8, 1, bad ? 16385 : 16384}) * 2.0; }},
  {"dim-limit", "m4", error, [](S b, bool bad) { return b.in({bad ? 65537 : 65536, 2}) * 2.0; }},
  {"dim-limit", "m1", error, [](S b, bool bad) { return b.in({1, bad ? 65537 : 65536, 1, 1}) * 2.0; }},
  {"dim-limit", "m1", error, [](S b, bool bad) {
     return b.in(bad ? Shape{1, 32000, 4} : Shape{1, 32000, 1, 4}) * 2.0; }},
  {"dim-limit", "m1", error, [](S b, bool bad) {
     return b.conv(b.in({1, 8, 1, 8}), b.in({bad ? 65537 : 32000, 8, 1, 1})); }},
  {"dim-limit", "m1", warning, [](S b, bool bad) { return b.transpose(b.in({2, bad ? 20000 : 16384}), {1, 0}); }},
  {"rank-limit", "m4", error, [](S b, bool bad) { return b.in(Shape(bad ? 6 : 5, 2)) * 2.0; }},
  {"static-shape", "m4", error, [](S b, bool bad) { return b.in({bad ? kUnknown : 1, 2}) * 2.0; }},
  {"static-shape", "m4", error, [](S b, bool bad) { return b.in({bad ? 0 : 1, 2}) * 2.0; }},
  {"matmul-rank5", "m1", error, [](S b, bool bad) {
     const Var x = b.in({1, bad ? 2 : 1, 2, 4, 4});
     return b.matmul(x, x); }},
  {"conv-kernel-width", "m5", error, [](S b, bool bad) {
     return b.conv(b.in({1, 1, 32, 32}), b.full({1, 1, 16, bad ? 16 : 15}, 1)); }},
  {"conv-kernel-width", "m3", warning, [](S b, bool bad) {
     return b.conv(b.in({1, 1, 32}), b.full({1, 1, bad ? 14 : 13}, 1)); }},
  {"conv-3d", "m4", error, [](S b, bool bad) { return b.conv(b.in(Shape(bad ? 5 : 4, 2)), b.full(Shape(bad ? 5 : 4, 2), 1)); }},
  {"conv-dynamic-weight-batch", "m1", error, [](S b, bool bad) {
     return b.conv(b.in({bad ? 2 : 1, 4, 8, 8}), b.in({4, 4, 3, 3})); }},
  {"conv-dynamic-weight-batch", "m1", error, [](S b, bool bad) {
     return b.conv(b.in({2, 4, 8, 8}), b.reshape(bad ? b.in({4, 4}) : b.stored({4, 4}), {4, 4, 1, 1})); }},
  {"conv-large-cin", "m4", warning, [](S b, bool bad) {
     const std::int64_t channels = bad ? 32000 : 16385;
     return b.conv(b.in({1, channels, 1, 4}), b.stored({4, channels, 1, 1})); }},
  {"argmax-axis", "m1", error, [](S b, bool bad) {
     return b.cast(b.unary("reduce_argmax", b.in({4096, bad ? 2049 : 2048})), DType::fp16); }},
  {"matmul-m128-k8192", "m2", error, [](S b, bool bad) {
     return b.matmul(b.in({bad ? 128 : 256, 8192}), b.stored({2048, 8192}), false, true); }},
  {"empty-program", "m5", error, [](S b, bool bad) { return bad ? b.in({4}) : b.in({4}) * 1.0; }},
  {"empty-program", "m5", error, [](S b, bool bad) {
     return b.op("reshape", {{"x", b.in({2, 4})}, {"shape", bad ? Shape{2, 4} : Shape{4, 2}}}); }},
  {"reduce-times-zero", "m5", error, [](S b, bool bad) {
     return b.full({}, bad ? 1e-30 : 1e-7) * b.reduce("reduce_mean", b.in({4, 8}), {1}); }},
  {"affine-between-reshapes", "m1", error, [](S b, bool bad) { return norm_between_reshapes(b, 256, 4096, !bad); }},
  {"affine-between-reshapes", "m2", warning, [](S b, bool bad) { return norm_between_reshapes(b, 100, bad ? 1024 : 768); }},
  {"affine-between-reshapes", "m5", error, [](S b, bool bad) { return norm_between_reshapes(b, 512, bad ? 10240 : 4096); }},
  {"square-fusion", "m4", warning, [](S b, bool bad) { return b.unary("tanh", b.unary("square", b.in({2, bad ? 193 : 192}))); }},
  {"constexpr-consumer", "m5", warning, [](S b, bool bad) {
     return b.matmul(b.in({4, 32}), bad ? blockwise_weight(b) : blockwise_weight(b) + 0.0); }},
  {"constexpr-consumer", "m5", warning, [](S b, bool bad) {
     return b.in({1}) * b.reshape(bad ? b.int8_weight() : b.stored({32, 32}), {1024}); }},
  {"rope-width-concat", "m3-ultra", warning, [](S b, bool bad) { return swap_halves(b, bad ? 3 : 2, true); }},
  {"io-dtype", "m4", error, [](S b, bool bad) { return b.cast(b.in({4}), bad ? DType::int32 : DType::fp32); }},
  {"io-dtype", "m4", error, [](S b, bool bad) {
     const Var x = b.in({2, 4}, DType::uint8);
     return b.cast(bad ? b.transpose(x, {1, 0}) : x, DType::fp16); }},
  {"io-dtype", "m1", error, [](S b, bool bad) {
     return b.cast(b.cast(b.in({4}), bad ? DType::int32 : DType::boolean), DType::fp16); }},
  {"io-bool", "m1", warning, [](S b, bool bad) {
     return b.cast(b.binary("less", b.in({4}), 0.0), bad ? DType::boolean : DType::fp16); }},
  {"io-fp32", "m1", note, [](S b, bool bad) { return b.cast(b.in({4}) * 2.0, bad ? DType::fp32 : DType::fp16); }},
  {"io-order", "m4", note, [](S b, bool bad) {
     const Var first = b.input("x2", DType::fp16, {4});
     return first + b.input(bad ? "x10" : "x3", DType::fp16, {4}); }},
  {"io-row-stride", "m4", note, [](S b, bool bad) { return b.in({2, bad ? 48 : 64}) * 2.0; }},
  {"io-uniform-size", "m4", note, [](S b, bool bad) { return b.in({2, 32}) + b.in({bad ? 1 : 2, 32}); }},
  {"blob-size-field", "m3", error, [](S b, bool bad) { return b.in({8}) + b.stored({8}, {"w.bin", 64, 1, bad ? 0x80000 : 16}); }},
  {"blob-type-field", "m2", error, [](S b, bool bad) { return b.in({8}) + b.stored({8}, {"w.bin", 64, bad ? 16 : 1, 16}); }},
  {"weight-file-count", "m4", warning, [](S b, bool bad) { return b.sum_of_files(bad ? 17 : 1); }},
  {"weight-file-count", "m4", note, [](S b, bool bad) { return b.sum_of_files(bad ? 16 : 1); }},
  {"program-size", "m4", warning, [](S b, bool bad) {
     const Var x = b.matmul(b.in({1, 20000}), b.stored({20000, 20000}));
     return b.matmul(x, b.stored({20000, 20000}, {"w.bin", bad ? 1U << 30 : 64})); }},
  {"sdpa-mask-ignored", "m1", error, [](S b, bool bad) { return b.attention(bad); }},
  {"rounding-drops-scale", "m5", error, [](S b, bool bad) {
     return b.full({1, bad ? 1 : 32}, 3) * b.unary("ceil", b.in({1, 32})); }},
  {"round-large", "m5", warning, [](S b, bool bad) { return b.unary("round", b.near(bad ? 1024 : 1022)); }},
  {"softplus-overflow", "m1", warning, [](S b, bool bad) { return b.unary("softplus", b.near(bad ? 10 : 9)); }},
  {"logsumexp-overflow", "m4", warning, [](S b, bool bad) { return b.reduce("reduce_log_sum_exp", b.near(bad ? 6.7 : 6.6), {1}); }},
  {"logsumexp-overflow", "m4", warning, [](S b, bool bad) {
     const Var x = b.in({4, 32});
     return b.reduce("reduce_log_sum_exp", x - b.reduce(bad ? "reduce_mean" : "reduce_max", x, {1}), {1}); }},
  {"log-of-softmax", "m4", warning, [](S b, bool bad) { return b.log(b.softmax(b.near(0) * (bad ? 12.0 : 4.0))); }},
  {"slice-saturation", "m1", warning, [](S b, bool bad) { return b.slice(b.in({8, 8}), bad ? 1 : 0, 1, 4); }},
  {"slice-saturation", "m2", warning, [](S b, bool bad) { return b.slice(b.in({8, 8}), 1, bad ? 1 : 0, 4); }},
  {"slice-saturation", "m2", warning, [](S b, bool bad) { return b.slice(b.near(bad ? 4096 : 4092), 1, 1, 4); }},
  {"slice-saturation", "m2", warning, [](S b, bool bad) {
     return b.op("slice_by_index", {{"x", b.in({8})}, {"begin", Shape{-3}}, {"end", Shape{7}}, {"begin_mask", std::vector{!bad}}}); }},
  {"slice-concat-width", "m1", warning, [](S b, bool bad) { return swap_halves(b, bad ? 3 : 2, false); }},
  {"int8-activation-ceiling", "m5", warning, [](S b, bool bad) { return b.matmul(bad ? b.in({1, 32}) : b.near(0), b.int8_weight()); }},
  {"mac-saturation", "m4", note, [](S b, bool bad) { return b.matmul(b.near(1000, {1, bad ? 33 : 32}), b.full({bad ? 33 : 32, 2}, 1)); }},
  {"mac-underflow", "m4", note, [](S b, bool bad) { return b.matmul(b.near(0) * 0.001, b.full({32, 2}, bad ? 0.01 : 1)); }},
  {"fp16-overflow", "m4", note, [](S b, bool bad) { return b.unary("exp", b.near(bad ? 11.1 : 10)); }},
  {"fp16-overflow", "m4", note, [](S b, bool bad) { return b.unary("square", b.near(bad ? 256 : 254)); }},
  {"trig-accuracy", "m4", note, [](S b, bool bad) { return b.unary("sin", b.near(bad ? 100 : 2)); }},
  {"working-set", "m1", note, [](S b, bool bad) { return b.in({1024, bad ? 1025 : 1024}) * 2.0; }},
  {"channel-reduce-slow", "m4", warning, [](S b, bool bad) { return b.reduce("reduce_sum", b.in({bad ? 257 : 256, 64, 1, 1}), {1}); }},
  {"wide-matmul-slow", "m4", note, [](S b, bool bad) { return b.linear(b.in({4, bad ? 5120 : 4096}), b.stored({11008, bad ? 5120 : 4096})); }},
  {"slow-compile", "m1", note, [](S b, bool bad) { return branches(b, bad ? 12 : 11); }},
  };
  // clang-format on
  return samples;
}

}  // namespace milane::lab

// The engine against the emulator, on one program for each kind of work that models do.

#include <cmath>
#include <span>
#include <vector>

#include "base/fail.h"
#include "base/random.h"
#include "base/shape.h"
#include "lab/compare/difference.h"
#include "lab/doctor/trials.h"
#include "milane/model.h"

namespace milane::lab {
namespace {

// Twice the worst published relative error of the activations below, which is silu's. A wrong
// layout or a silent fault is far larger.
constexpr double kLargestDisagreement = 0.02;

// Scaled so that a product keeps the deviation of its input.
Var seeded_weight(Builder& b, const Shape& shape) {
  const auto inputs = static_cast<double>(product(shape, 1, shape.size()));
  return b.constant(Random(element_count(shape)).normal(DType::fp16, shape, 1 / std::sqrt(inputs)));
}

Var seeded_conv(Builder& b, Var x, const Shape& weight, std::int64_t groups = 1,
                std::int64_t stride = 1) {
  return b.op("conv", {{"x", x},
                       {"weight", seeded_weight(b, weight)},
                       {"bias", seeded_weight(b, {weight[0]})},
                       {"groups", groups},
                       {"strides", {stride, stride}},
                       {"pad_type", "same"}});
}

Var pooled(Builder& b, std::string_view kind, Var x) {
  return b.op(kind,
              {{"x", x}, {"kernel_sizes", {2, 2}}, {"strides", {2, 2}}, {"pad_type", "valid"}});
}

}  // namespace

std::span<const DifferentialCase> differential_cases() {
  const Shape image{1, 16, 10, 21};
  const Shape rows{1, 1, 24, 64};
  static const std::vector<DifferentialCase> cases{
      {"add and mul", image, [](Builder&, Var x) { return x * (x + 0.3); }},
      {"broadcast", image, [](Builder& b, Var x) { return x - seeded_weight(b, {1, 16, 1, 1}); }},
      {"conv 1x1", image, [](Builder& b, Var x) { return seeded_conv(b, x, {24, 16, 1, 1}); }},
      {"conv 3x3", image, [](Builder& b, Var x) { return seeded_conv(b, x, {24, 16, 3, 3}); }},
      {"conv, strided", image,
       [](Builder& b, Var x) { return seeded_conv(b, x, {8, 16, 3, 3}, 1, 2); }},
      {"conv, depthwise", image,
       [](Builder& b, Var x) { return seeded_conv(b, x, {16, 1, 3, 3}, 16); }},
      {"linear",
       {24, 512},
       [](Builder& b, Var x) { return b.linear(x, seeded_weight(b, {40, 512})); }},
      {"matmul", rows, [](Builder& b, Var x) { return b.matmul(x, x, false, true); }},
      {"attention", rows,
       [](Builder& b, Var x) {
         return b.matmul(b.softmax(b.matmul(x, x, false, true) * 0.05), x);
       }},
      {"softmax", rows, [](Builder& b, Var x) { return b.softmax(x); }},
      {"layer_norm", rows,
       [](Builder& b, Var x) { return b.op("layer_norm", {{"x", x}, {"axes", {3}}}); }},
      {"reduce_sum", image, [](Builder& b, Var x) { return b.reduce("reduce_sum", x, {1}); }},
      {"reduce_max", image, [](Builder& b, Var x) { return b.reduce("reduce_max", x, {3}); }},
      {"max_pool", image, [](Builder& b, Var x) { return pooled(b, "max_pool", x); }},
      {"avg_pool", image, [](Builder& b, Var x) { return pooled(b, "avg_pool", x); }},
      {"sigmoid", rows, [](Builder& b, Var x) { return b.unary("sigmoid", x); }},
      {"tanh", rows, [](Builder& b, Var x) { return b.unary("tanh", x); }},
      {"gelu", rows, [](Builder& b, Var x) { return b.unary("gelu", x); }},
      {"silu", rows, [](Builder& b, Var x) { return b.unary("silu", x); }},
      {"exp", rows, [](Builder& b, Var x) { return b.unary("exp", x); }},
      {"rsqrt", rows, [](Builder& b, Var x) { return b.unary("rsqrt", b.unary("abs", x) + 0.5); }},
      {"select", rows,
       [](Builder& b, Var x) { return b.select(b.binary("greater", x, 0.25), x, x * -3); }},
      {"transpose", image, [](Builder& b, Var x) { return b.transpose(x, {0, 3, 2, 1}) * 2; }},
      {"slice and concat", image,
       [](Builder& b, Var x) { return b.concat({b.slice(x, 1, 3, 5), x * 2}, 1); }},
      {"ports of rank 1", {45}, [](Builder&, Var x) { return x * 3; }},
      {"ports of rank 3", {3, 5, 33}, [](Builder&, Var x) { return x * 3; }},
      {"ports of rank 5", {2, 3, 2, 3, 9}, [](Builder&, Var x) { return x * 3; }},
  };
  return cases;
}

std::string try_against_emulator(const DifferentialCase& trial, const std::string& device,
                                 const std::string& chip) {
  Builder b;
  const Program program = b.build({{"y", trial.build(b, b.input("x", DType::fp16, trial.input))}});
  const Tensor x = Random(7).normal(DType::fp16, trial.input);
  const auto run_on = [&](const std::string& name) {
    return Model(program, {.device = name, .strict = true, .cache = false})
        .predict({{"x", x}})
        .at("y");
  };
  const Tensor expected = run_on("sim:" + chip);
  const Difference difference = difference_of(run_on(device), expected);
  if (!(difference.relative_error <= kLargestDisagreement)) {
    fail_device("differs from sim:{} by {:.2g} of its norm, and by up to {:.3g}", chip,
                difference.relative_error, difference.max_error);
  }
  return difference.max_error == 0 ? "identical"
                                   : fmt::format("within {:.1e}", difference.relative_error);
}

}  // namespace milane::lab

#include "mil/flops.h"

#include <cstdint>
#include <string_view>

#include "mil/definition.h"
#include "mil/ops/require.h"
#include "mil/window.h"

namespace milane::mil {
namespace {

double known_length(std::int64_t length) {
  return length == kUnknown ? 1 : static_cast<double>(length);
}

double known_count(const Shape& shape) {
  double count = 1;
  for (const std::int64_t length : shape) count *= known_length(length);
  return count;
}

double convolution_flops(const Op& op) {
  // Each element on the dense side meets one slice of the weight along its first axis.
  const Value& dense = op.kind == "conv_transpose" ? op.input("x") : op.result();
  const Shape& weight = op.input("weight").shape();
  return 2 * known_count(dense.shape()) * known_count({weight.begin() + 1, weight.end()});
}

double product_flops(const Op& op) {
  const std::int64_t depth =
      op.kind == "einsum" ? op.inputs("values")[0]->dim(-1) : matmul_dims(op).k;
  return 2 * known_count(op.result().shape()) * known_length(depth);
}

// Passes over each element: maximum, subtraction, exponential, sum and division.
constexpr double kSoftmaxFlops = 5;
// Mean, subtraction, square, sum, scale by the deviation, gamma and beta.
constexpr double kNormFlops = 7;

double attention_flops(const Op& op) {
  const Value& key = op.input("key");
  Shape scores = op.input("query").shape();
  scores.back() = key.dim(-2);
  const double depths = known_length(key.dim(-1)) + known_length(op.input("value").dim(-1));
  return known_count(scores) * (2 * depths + kSoftmaxFlops);
}

double recurrent_flops(const Op& op) {
  const Value& x = op.input("x");
  const double weights =
      known_count(op.input("weight_ih").shape()) + known_count(op.input("weight_hh").shape());
  const double directions = op.text("direction") == "bidirectional" ? 2 : 1;
  return 2 * known_count({x.dim(0), x.dim(1)}) * weights * directions;
}

}  // namespace

double flops(const Op& op) {
  if (op.definition == nullptr || op.results.empty() || has_unranked_operand(op)) return 0;
  const std::string_view family = op.definition->family;
  const double outputs = known_count(op.result().shape());
  if (op.kind == "cast") return 0;
  if (op.kind == "softmax") return kSoftmaxFlops * outputs;
  if (op.kind == "batch_norm") return 2 * outputs;
  if (op.kind == "scaled_dot_product_attention") return attention_flops(op);
  if (family == "elementwise" || family == "activation" || op.kind == "cumsum") return outputs;
  if (family == "normalization") return kNormFlops * outputs;
  if (family == "reduction") return known_count(op.input("x").shape());
  if (family == "pool") return outputs * known_count(op.integers("kernel_sizes"));
  if (family == "convolution") return convolution_flops(op);
  if (family == "linear") return product_flops(op);
  if (family == "recurrent") return recurrent_flops(op);
  return 0;
}

double flops(const Function& function) {
  double total = 0;
  for_each_op(function.body, [&](const Op& op) { total += flops(op); });
  return total;
}

}  // namespace milane::mil

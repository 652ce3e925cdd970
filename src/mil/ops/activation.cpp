#include "mil/ops/families.h"
#include "mil/ops/require.h"
#include "mil/window.h"
#include "milane/limits.h"

namespace milane::mil {
namespace {

std::vector<Type> infer_gelu(const Op& op) {
  require_choice(op, "mode", {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"});
  return {op.input("x").type};
}

std::vector<Type> infer_softmax(const Op& op) {
  if (!has_unranked_operand(op)) reduction_axes(op);
  return {op.input("x").type};
}

/// With an alpha, and perhaps a beta, for each channel.
std::vector<Type> infer_channelwise_activation(const Op& op) {
  const Value& x = op.input("x");
  require_fixed(op, {"alpha", "beta"});
  require_rank_between(op, "x", 3, op.kind == "prelu" ? 5 : kMaxRank);
  const Shape channels = {x.type.ranked ? x.dim(1) : kUnknown};
  require_shape(op, "alpha", channels);
  require_shape(op, "beta", channels);
  return {x.type};
}

}  // namespace

void define_activations(OpTable& table) {
  const Parameter x = tensor("x", kFloats, 'T');
  for (const char* name : {"relu", "relu6", "sigmoid", "silu", "softplus", "softsign"})
    table.add(name, {x}, infer_pointwise);
  table.add("gelu", {x, constant("mode", kString).defaults_to("EXACT")}, infer_gelu);
  table.add("softmax", {x, constant("axis", kInt32).defaults_to(-1)}, infer_softmax);

  for (const Opset opset : {Opset::ios15, Opset::ios17}) {
    const char u = weight_variable(opset);
    const Parameter alpha = constant("alpha", kFloats, u);
    for (const char* name : {"elu", "leaky_relu", "thresholded_relu"})
      table.add(name, {x, alpha}, infer_pointwise).since(opset);
    for (const char* name : {"clamped_relu", "linear_activation", "scaled_tanh", "sigmoid_hard"})
      table.add(name, {x, alpha, constant("beta", kFloats, u)}, infer_pointwise).since(opset);

    const Parameter alphas = tensor("alpha", kFloats, u);
    table.add("prelu", {x, alphas}, infer_channelwise_activation).since(opset);
    table
        .add("softplus_parametric", {x, alphas, tensor("beta", kFloats, u)},
             infer_channelwise_activation)
        .since(opset);
  }
}

}  // namespace milane::mil

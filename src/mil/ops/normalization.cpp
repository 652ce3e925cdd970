#include "base/fail.h"
#include "mil/ops/families.h"
#include "mil/ops/require.h"
#include "mil/window.h"

namespace milane::mil {
namespace {

/// For `batch_norm` and `instance_norm`, whose weights have one value a channel.
std::vector<Type> infer_channel_norm(const Op& op) {
  const Value& x = op.input("x");
  require_rank_between(op, "x", 3, op.kind == "batch_norm" ? 5 : 4);
  require_single(op, {"epsilon"});
  for (const char* parameter : {"mean", "variance", "gamma", "beta"}) {
    require_fixed(op, {parameter});
    require_shape(op, parameter, {x.type.ranked ? x.dim(1) : kUnknown});
  }
  return {x.type};
}

std::vector<Type> infer_layer_norm(const Op& op) {
  const Value& x = op.input("x");
  require_single(op, {"epsilon"});
  require_fixed(op, {"gamma", "beta"});
  if (!x.type.ranked) return {x.type};
  Shape normalized;
  for (const int axis : reduction_axes(op)) normalized.push_back(x.dim(axis));
  require_shape(op, "gamma", normalized);
  require_shape(op, "beta", normalized);
  return {x.type};
}

std::vector<Type> infer_l2_norm(const Op& op) {
  require_rank_between(op, "x", 3, kMaxRank);
  return infer_pointwise(op);
}

std::vector<Type> infer_local_response_norm(const Op& op) {
  require_rank_between(op, "x", 3, 5);
  if (op.integer("size") < 1) fail("'size' is {}, but must be at least 1", op.integer("size"));
  return infer_pointwise(op);
}

}  // namespace

void define_normalizations(OpTable& table) {
  const Parameter x = tensor("x", kFloats, 'T');
  // coremltools writes a default out as fp32 whatever the weights are, so these have no type
  // variable. The epsilon of layer_norm has: the engine's compiler is reported to insist on it.
  const auto number = [](std::string_view name, double otherwise, char variable = 0) {
    return constant(name, kFloats, variable).defaults_to(otherwise);
  };
  for (const Opset opset : {Opset::ios15, Opset::ios17}) {
    const char u = weight_variable(opset);
    const auto weight = [u](std::string_view name) { return tensor(name, kFloats, u); };
    const auto add = [&](std::string_view name, std::vector<Parameter> parameters, Infer infer) {
      table.add(name, std::move(parameters), infer).since(opset);
    };
    const Parameter gamma = weight("gamma").optional();
    const Parameter beta = weight("beta").optional();
    const Parameter epsilon = number("epsilon", 1e-5);

    add("batch_norm", {x, weight("mean"), weight("variance"), gamma, beta, epsilon},
        infer_channel_norm);
    add("instance_norm", {x, gamma, beta, epsilon}, infer_channel_norm);
    add("l2_norm", {x, number("epsilon", 1e-6)}, infer_l2_norm);
    add("layer_norm",
        {x, constant("axes", kInt32).optional(), gamma, beta, number("epsilon", 1e-5, u)},
        infer_layer_norm);
    add("local_response_norm",
        {x, constant("size", kInt32), number("alpha", 1e-4), number("beta", 0.75), number("k", 1)},
        infer_local_response_norm);
  }
}

}  // namespace milane::mil

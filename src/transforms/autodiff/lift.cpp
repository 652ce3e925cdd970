// Turning built-in weights into inputs.

#include <algorithm>

#include "mil/rewrite.h"
#include "mil/window.h"
#include "transforms/autodiff/autodiff.h"

namespace milane::transforms {
namespace {

/// An argument with one value a channel, or one for each element of the axes of a `layer_norm`,
/// so shaped that it broadcasts over `x`.
Var along_channels(const mil::Op& op, mil::Rewriter& r, std::string_view parameter) {
  const mil::Value& x = op.input("x");
  const mil::Value& weight = op.input(parameter);
  const std::vector<int> axes = op.kind == "layer_norm" ? mil::reduction_axes(op) : std::vector{1};
  Shape shape(x.rank(), 1);
  for (std::size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = weight.shape()[i];
  return r.b.reshape(r.b.cast(r[weight], x.dtype()), shape);
}

Var spelled_linear(const mil::Op& op, mil::Rewriter& r) {
  const Var x = r[op.input("x")];
  const Var y = r.b.matmul(x, r.b.cast(r[op.input("weight")], x.dtype()), false, true);
  return op.find("bias") != nullptr ? y + r.b.cast(r[op.input("bias")], x.dtype()) : y;
}

Var spelled_norm(const mil::Op& op, mil::Rewriter& r) {
  Var y = r[op.input("x")];
  if (op.kind == "batch_norm") {
    const Var variance = along_channels(op, r, "variance");
    y = (y - along_channels(op, r, "mean")) *
        r.b.op("rsqrt", {{"x", variance}, {"epsilon", op.real("epsilon")}});
  } else {
    y = r.copy_with(op, {{"gamma", Var()}, {"beta", Var()}})[0];
  }
  if (op.find("gamma") != nullptr) y = y * along_channels(op, r, "gamma");
  return op.find("beta") != nullptr ? y + along_channels(op, r, "beta") : y;
}

/// An empty `Var` for an op that takes its weights at run time as it is.
Var spelled_out(const mil::Op& op, mil::Rewriter& r) {
  if (op.kind == "linear") return spelled_linear(op, r);
  if (op.kind == "layer_norm" || op.kind == "instance_norm" || op.kind == "batch_norm")
    return spelled_norm(op, r);
  if (op.kind == "prelu") {
    const Var x = r[op.input("x")];
    return r.b.select(r.b.binary("greater", x, 0.0), x, x * along_channels(op, r, "alpha"));
  }
  if (op.kind == "matmul") {
    const auto operand = [&](const char* name) {
      return r.b.cast(r[op.input(name)], op.result().dtype());
    };
    return r.copy_with(op, {{"x", operand("x")}, {"y", operand("y")}})[0];
  }
  if (!op.kind.starts_with("conv") || op.find("bias") == nullptr) return {};
  const Var y = r.copy_with(op, {{"bias", Var()}})[0];
  return y + along_channels(op, r, "bias");
}

}  // namespace

mil::FunctionPtr lift_constants(const mil::Function& function,
                                const std::vector<std::string>& names) {
  mil::Rewriter r(function);
  r.copy_inputs();
  std::vector<bool> lifted(function.values.size());  // Or computed from one that is.
  for (const auto& value : function.values) {
    if (!mil::is_weight(*value) || std::ranges::count(names, value->name) == 0) continue;
    r.map(*value, r.b.draft().parameter(value->name, value->type));
    lifted[value->id] = true;
  }
  r.apply(function.body, [&](const mil::Op& op, mil::Rewriter&) {
    if (op.results.size() == 1 && lifted[op.result().id]) return true;  // A compressed weight.
    bool reads_lifted = false;
    bool has_lifted_weight = false;
    for (const mil::Argument& argument : op.arguments) {
      for (const mil::Value* value : argument.values) {
        reads_lifted = reads_lifted || lifted[value->id];
        has_lifted_weight = has_lifted_weight ||
                            (lifted[value->id] && (argument.name != "x" || op.kind == "matmul"));
      }
    }
    for (const mil::Value* result : op.results) lifted[result->id] = reads_lifted;
    const Var result = has_lifted_weight ? spelled_out(op, r) : Var();
    return result && r.replace(op, result);
  });
  return r.finish();
}

}  // namespace milane::transforms

#include "engine/lowering/parameters.h"

#include <optional>

#include "mil/definition.h"

namespace milane::engine {
namespace {

using mil::Op;

Shape default_axes(const Op& op) {
  const mil::Value& x = op.input("x");
  Shape axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (op.kind != "squeeze" || x.dim(axis) == 1) axes.push_back(axis);
  }
  return axes;
}

// A default that depends on the other arguments.
std::optional<Operand> dependent_default(const Op& op, std::string_view name) {
  if (op.find("x") == nullptr) return std::nullopt;
  const auto rank = static_cast<std::size_t>(op.input("x").rank());
  if (name == "strides" || name == "dilations") return Shape(rank - 2, 1);
  if (name == "pad") return Shape(2 * (rank - 2), 0);
  if (name == "stride") return Shape(rank, 1);
  if (name.ends_with("_mask")) return std::vector<bool>(rank, false);
  if (name == "axes") return default_axes(op);
  if (name == "bias" && op.kind == "linear") return Tensor(DType::fp16, {op.result().dim(-1)});
  return std::nullopt;
}

}  // namespace

Operands omitted_parameters(const Op& op) {
  Operands omitted;
  for (const mil::Parameter& parameter : op.definition->parameters) {
    if (op.find(parameter.name) != nullptr) continue;
    if (const std::optional<Tensor>& value = parameter.default_value) {
      const bool narrows = is_float(value->dtype()) && parameter.dtypes.contains(DType::fp16);
      omitted.emplace_back(parameter.name, narrows ? value->to(DType::fp16) : *value);
    } else if (std::optional<Operand> operand = dependent_default(op, parameter.name)) {
      omitted.emplace_back(parameter.name, std::move(*operand));
    }
  }
  return omitted;
}

}  // namespace milane::engine

#include "mil/ops/require.h"

#include <algorithm>
#include <string>

#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"

namespace milane::mil {
namespace {

// Keeps verification linear. A weight that takes more steps to compute has the benefit of doubt.
constexpr int kWeightSearchSteps = 64;

bool depends_on_input(const Value& value, int& steps) {
  if (is_weight(value) || --steps < 0) return false;
  if (value.producer == nullptr) return true;
  for (const Argument& argument : value.producer->arguments) {
    for (const Value* operand : argument.values) {
      if (depends_on_input(*operand, steps)) return true;
      if (--steps < 0) return false;
    }
  }
  return false;
}

void require_one_element(std::string_view parameter, const Value& value) {
  if (!milane::compatible(value.shape(), Shape(value.rank(), 1)))
    fail("'{}' has shape {}, but must be a single value", parameter, to_string(value.shape()));
}

}  // namespace

bool has_unranked_operand(const Op& op) {
  return std::ranges::any_of(op.arguments, [](const Argument& argument) {
    return std::ranges::any_of(argument.values, [](const Value* v) { return !v->type.ranked; });
  });
}

Type unranked_tensor(DType dtype) {
  Type type;
  type.dtype = dtype;
  type.ranked = false;
  return type;
}

std::vector<Type> infer_pointwise(const Op& op) {
  for (const Argument& argument : op.arguments) {
    if (argument.name != "x") require_one_element(argument.name, *argument.values[0]);
  }
  return {op.input("x").type};
}

void require_rank_between(const Op& op, std::string_view parameter, int least, int most) {
  const Value* value = op.find(parameter);
  if (value == nullptr || !value->type.ranked) return;
  if (value->rank() >= least && value->rank() <= most) return;
  const std::string ranks = least == most      ? std::to_string(least)
                            : most == kMaxRank ? fmt::format("{} or more", least)
                                               : fmt::format("{} to {}", least, most);
  fail("'{}' has shape {}, but needs rank {}", parameter, to_string(value->shape()), ranks);
}

void require_shape(const Op& op, std::string_view parameter, const Shape& shape) {
  const Value* value = op.find(parameter);
  if (value == nullptr || !value->type.ranked || milane::compatible(value->shape(), shape)) return;
  fail("'{}' has shape {}, but needs {}", parameter, to_string(value->shape()), to_string(shape));
}

void require_single(const Op& op, std::initializer_list<std::string_view> parameters) {
  for (const std::string_view parameter : parameters) {
    if (const Value* value = op.find(parameter)) require_one_element(parameter, *value);
  }
}

void require_choice(const Op& op, std::string_view parameter,
                    std::initializer_list<std::string_view> choices) {
  if (op.find(parameter) == nullptr) return;
  const std::string& given = op.text(parameter);
  if (std::ranges::find(choices, given) != choices.end()) return;
  fail("'{}' is '{}', but must be one of {}", parameter, given,
       join(std::vector<std::string>(choices.begin(), choices.end()), ", "));
}

void require_fixed(const Op& op, std::initializer_list<std::string_view> parameters) {
  for (const std::string_view parameter : parameters) {
    const Value* value = op.find(parameter);
    int steps = kWeightSearchSteps;
    if (value != nullptr && depends_on_input(*value, steps))
      fail("'{}' must be constant, but '{}' is known only at run time", parameter, value->name);
  }
}

}  // namespace milane::mil

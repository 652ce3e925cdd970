// Checks an op against its definition, and infers its results.

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "mil/definition.h"

namespace milane::mil {
namespace {

[[noreturn]] void fail_unknown_op(const Op& op) {
  const OpTable& table = OpTable::instance();
  for (const Opset opset : {Opset::ios16, Opset::ios17, Opset::ios18}) {
    if (table.find(op.kind, opset) == nullptr) continue;
    fail_at({}, fmt::format("this op needs the opset {} or later", name_of(opset)), "unknown-op");
  }
  std::vector<std::string> names;
  for (const OpDefinition* known : table.all(Opset::ios18)) names.emplace_back(known->name);
  const std::string hint = suggestion(op.kind, names);
  fail_at({},
          "unknown op: the opsets ios15 to ios18 do not have it" +
              (hint.empty() ? "; write it with the ops that they have" : hint),
          "unknown-op");
}

[[noreturn]] void fail_unknown_parameter(const Op& op, const std::string& name) {
  std::vector<std::string> names;
  for (const Parameter& parameter : op.definition->parameters) names.emplace_back(parameter.name);
  fail("there is no parameter '{}'; there are {}", name, join(names, ", "));
}

void check_value(const Parameter& parameter, const Value& value) {
  constexpr std::array kKinds{"a tensor", "a state", "a list", "a dictionary"};
  if (parameter.kind && value.type.kind != *parameter.kind) {
    fail("'{}' must be {}, not {}", parameter.name, kKinds.at(static_cast<int>(*parameter.kind)),
         value.type.text());
  }
  if (!parameter.dtypes.contains(value.dtype())) {
    fail("'{}' must be {}, not {}", parameter.name, parameter.dtypes.text(),
         milane::name_of(value.dtype()));
  }
  if (parameter.is_constant && !is_weight(value)) fail("'{}' must be a constant", parameter.name);
}

// coremltools writes out a default as fp32, whatever the type of the other arguments.
bool is_default(const Parameter& parameter, const Value& value) {
  return parameter.default_value && value.data() != nullptr &&
         *value.data() == *parameter.default_value;
}

// The first argument of `op` that settles this type variable.
const Argument& first_with(const Op& op, char type_variable) {
  return *std::ranges::find_if(op.arguments, [&](const Argument& argument) {
    const Parameter& parameter = *op.definition->parameter(argument.name);
    return parameter.type_variable == type_variable && !is_default(parameter, *argument.values[0]);
  });
}

void check_arguments(const Op& op) {
  for (const Argument& argument : op.arguments) {
    const Parameter* parameter = op.definition->parameter(argument.name);
    if (parameter == nullptr) fail_unknown_parameter(op, argument.name);
    if (argument.values.empty() || (argument.values.size() > 1 && !parameter->is_variadic)) {
      fail("'{}' cannot take {} values", argument.name, argument.values.size());
    }
    if (op.inputs(argument.name).data() != argument.values.data()) {
      fail("'{}' is given twice", argument.name);
    }
    for (const Value* value : argument.values) {
      check_value(*parameter, *value);
      if (parameter->type_variable == 0 || is_default(*parameter, *value)) continue;
      const Argument& first = first_with(op, parameter->type_variable);
      if (first.values[0]->dtype() == value->dtype()) continue;
      fail("'{}' is {} and '{}' is {}, but they must have one type", first.name,
           milane::name_of(first.values[0]->dtype()), argument.name,
           milane::name_of(value->dtype()));
    }
  }
  for (const Parameter& parameter : op.definition->parameters) {
    if (parameter.is_optional || op.find(parameter.name) != nullptr) continue;
    fail_at({}, fmt::format("the parameter '{}' is missing", parameter.name), "missing-param");
  }
}

void check_result(const Type& type) {
  if (type.rank() > kMaxRank) fail("rank {} is past the limit of {}", type.rank(), kMaxRank);
  if (std::ranges::any_of(type.shape, [](std::int64_t length) { return length < kUnknown; })) {
    fail("the result would have the shape {}", to_string(type.shape));
  }
  // Later arithmetic on sizes then needs no checks of its own.
  if (type.is_static()) byte_count(DType::fp64, type.shape);
}

}  // namespace

std::vector<Type> infer_types(const Op& op) {
  try {
    if (op.definition == nullptr) fail_unknown_op(op);
    check_arguments(op);
    std::vector<Type> types = op.definition->infer(op);
    for (const Type& type : types) check_result(type);
    return types;
  } catch (const Error& error) {
    const Diagnostic cause =
        error.diagnostics().empty() ? Diagnostic{.message = error.what()} : error.diagnostics()[0];
    throw Error(ErrorKind::invalid,
                std::vector{diagnose(op, cause.rule.empty() ? "type-mismatch" : cause.rule,
                                     fmt::format("{}: {}", op.kind, cause.message))});
  }
}

}  // namespace milane::mil

#include "mil/ir.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "mil/definition.h"

namespace milane::mil {
namespace {

const Tensor& required_constant(const Op& op, std::string_view parameter) {
  if (const Tensor* tensor = op.constant(parameter)) return *tensor;
  const Value& value = op.input(parameter);
  if (value.constant) fail("the data of '{}' is in a weight file that is absent", parameter);
  fail("'{}' must be a constant", parameter);
}

const Tensor& single_constant(const Op& op, std::string_view parameter) {
  const Tensor& tensor = required_constant(op, parameter);
  if (tensor.size() != 1) {
    fail("'{}' must be one value, not of shape {}", parameter, to_string(tensor.shape()));
  }
  return tensor;
}

}  // namespace

std::span<const Value* const> Op::inputs(std::string_view parameter) const {
  for (const Argument& argument : arguments) {
    if (argument.name == parameter) return argument.values;
  }
  return {};
}

const Value* Op::find(std::string_view parameter) const {
  const auto values = inputs(parameter);
  return values.empty() ? nullptr : values[0];
}

const Value& Op::input(std::string_view parameter) const {
  const Value* value = find(parameter);
  if (value == nullptr) fail("'{}' is missing", parameter);
  return *value;
}

const Tensor* Op::constant(std::string_view parameter) const {
  if (const Value* value = find(parameter)) return value->data();
  const Parameter* declared = definition != nullptr ? definition->parameter(parameter) : nullptr;
  return declared != nullptr && declared->default_value ? &*declared->default_value : nullptr;
}

std::int64_t Op::integer(std::string_view parameter) const {
  return single_constant(*this, parameter).to(DType::int64).values<std::int64_t>()[0];
}

std::vector<std::int64_t> Op::integers(std::string_view parameter) const {
  return required_constant(*this, parameter).to_vector<std::int64_t>();
}

double Op::real(std::string_view parameter) const {
  return single_constant(*this, parameter).at(0);
}

bool Op::flag(std::string_view parameter) const { return real(parameter) != 0; }

const std::string& Op::text(std::string_view parameter) const {
  return single_constant(*this, parameter).strings()[0];
}

Value& Function::add_value(Value value) {
  value.id = values.size();
  return *values.emplace_back(std::make_unique<Value>(std::move(value)));
}

Op& Function::add_op(Op op) {
  check_limit(Limit::ops, ops.size() + 1, "the number of ops");
  return *ops.emplace_back(std::make_unique<Op>(std::move(op)));
}

const FunctionPtr& Module::function(std::string_view name) const {
  if (functions.empty()) fail("the program has no function");
  const std::string_view wanted = name.empty() ? default_function : name;
  std::vector<std::string> names;
  for (const FunctionPtr& candidate : functions) {
    if (candidate->name == (wanted.empty() ? "main" : wanted)) return candidate;
    names.push_back(candidate->name);
  }
  if (wanted.empty()) return functions[0];
  fail("the program has no function '{}'; it has {}", wanted, join(names, ", "));
}

Program make_program(FunctionPtr function) {
  auto module = std::make_shared<Module>();
  if (function->opset < Opset::ios18) module->version = "1.0";
  module->functions.push_back(std::move(function));
  return Program(std::move(module));
}

std::string name_of(Opset opset) { return fmt::format("ios{}", static_cast<int>(opset)); }

void for_each_op(const Block& block, FunctionRef<void(const Op&)> visit) {
  for (const Op* op : block.ops) {
    visit(*op);
    for (const Block& nested : op->blocks) for_each_op(nested, visit);
  }
}

void for_each_operand(const Op& op, FunctionRef<void(const Value&)> visit) {
  for (const Argument& argument : op.arguments) {
    for (const Value* value : argument.values) visit(*value);
  }
  for (const Block& block : op.blocks) {
    for (const Op* nested : block.ops) for_each_operand(*nested, visit);
    for (const Value* value : block.outputs) visit(*value);
  }
}

bool has_effect(const Op& op) {
  if (op.kind == "write_state" || op.kind == "coreml_update_state") return true;
  return std::ranges::any_of(op.blocks, [](const Block& block) {
    return std::ranges::any_of(block.ops, [](const Op* nested) { return has_effect(*nested); });
  });
}

bool is_weight(const Value& value) {
  return value.constant ||
         (value.producer != nullptr && value.producer->kind.starts_with("constexpr_"));
}

Uses::Uses(const Function& function)
    : users_(function.values.size()), outputs_(function.values.size()) {
  for (const Op* op : function.body.ops) {
    for_each_operand(*op, [&](const Value& value) {
      std::vector<const Op*>& users = users_[value.id];
      if (users.empty() || users.back() != op) users.push_back(op);
    });
  }
  for (const Value* value : function.body.outputs) outputs_[value->id] = true;
}

const Op* Uses::only_user(const Value& value) const {
  return users(value).size() == 1 && !is_output(value) ? users(value)[0] : nullptr;
}

Diagnostic diagnose(const Op& op, std::string rule, std::string message) {
  return {.rule = std::move(rule),
          .op = op.name(),
          .location = op.location,
          .message = std::move(message)};
}

}  // namespace milane::mil

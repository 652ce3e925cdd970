#include "mil/draft.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "base/fail.h"
#include "base/interrupt.h"
#include "mil/definition.h"

namespace milane::mil {
namespace {

const Value* first_value_of(const Operand& operand) {
  if (const auto* var = std::get_if<Var>(&operand.content)) return *var ? &var->value() : nullptr;
  const auto* vars = std::get_if<std::vector<Var>>(&operand.content);
  return vars != nullptr && !vars->empty() ? &vars->front().value() : nullptr;
}

// A plain number takes the type of an argument that it must match; failing that, an integer is
// int32 where that is allowed, and anything else has the type of the op's first float argument.
DType dtype_for_number(const Op& op, const Operands& operands, std::string_view name, bool whole) {
  const Parameter* parameter = op.definition != nullptr ? op.definition->parameter(name) : nullptr;
  if (parameter == nullptr) return whole ? DType::int32 : DType::fp32;
  std::optional<DType> first_float;
  for (const auto& [other_name, operand] : operands) {
    const Value* value = first_value_of(operand);
    const auto* tensor = std::get_if<Tensor>(&operand.content);
    const Parameter* other = op.definition->parameter(other_name);
    if ((value == nullptr && tensor == nullptr) || other == nullptr) continue;
    const DType dtype = value != nullptr ? value->dtype() : tensor->dtype();
    const bool tied =
        parameter->type_variable != 0 && other->type_variable == parameter->type_variable;
    if (tied && (whole || is_float(dtype))) return dtype;
    if (!first_float && is_float(dtype) && parameter->dtypes.contains(dtype)) first_float = dtype;
  }
  if (whole && parameter->dtypes.contains(DType::int32)) return DType::int32;
  if (whole && parameter->dtypes.contains(DType::uint32)) return DType::uint32;
  return first_float.value_or(DType::fp32);
}

Tensor whole_number(DType dtype, std::int64_t number) {
  Tensor tensor = Tensor::scalar(dtype, static_cast<double>(number));
  if (is_integer(dtype) && tensor.at(0) != static_cast<double>(number)) {
    fail("{} does not fit {}", number, milane::name_of(dtype));
  }
  return tensor;
}

Type refine(Type inferred, const Type& declared) {
  if (!declared.ranked || !compatible(inferred, declared)) return inferred;
  if (!inferred.ranked) return declared;
  for (std::size_t axis = 0; axis < inferred.shape.size(); ++axis) {
    if (inferred.shape[axis] == kUnknown) inferred.shape[axis] = declared.shape.at(axis);
  }
  return inferred;
}

void drop_dead_ops(Block& block, std::size_t value_count) {
  std::vector<bool> live(value_count);
  for (const Value* value : block.outputs) live[value->id] = true;
  for (std::size_t i = block.ops.size(); i-- > 0;) {
    const Op& op = *block.ops[i];
    if (has_effect(op) ||
        std::ranges::any_of(op.results, [&](const Value* v) { return live[v->id]; })) {
      for_each_operand(op, [&](const Value& value) { live[value.id] = true; });
    } else {
      block.ops[i] = nullptr;
    }
  }
  std::erase(block.ops, nullptr);
}

// Moves out the ops and values that the body does not reach, and with them the weights that a pass
// has replaced.
void drop_unreached(Function& function, Function& dropped) {
  std::vector<bool> reached(function.values.size());
  std::unordered_set<const Op*> kept_without_results;
  const auto reach = [&](std::span<const Value* const> values) {
    for (const Value* value : values) reached[value->id] = true;
  };
  reach(function.body.inputs);
  reach(function.body.outputs);
  for_each_op(function.body, [&](const Op& op) {
    if (op.results.empty()) kept_without_results.insert(&op);
    reach(op.results);
    for (const Argument& argument : op.arguments) reach(argument.values);
    for (const Block& block : op.blocks) {
      reach(block.inputs);
      reach(block.outputs);
    }
  });
  for (auto& op : function.ops) {
    const bool kept =
        op->results.empty() ? kept_without_results.contains(op.get()) : reached[op->result().id];
    if (!kept) dropped.ops.push_back(std::move(op));
  }
  for (auto& value : function.values) {
    if (!reached[value->id]) dropped.values.push_back(std::move(value));
  }
  std::erase(function.ops, nullptr);
  std::erase(function.values, nullptr);
  for (std::size_t id = 0; id < function.values.size(); ++id) function.values[id]->id = id;
}

}  // namespace

Draft::Draft(Opset opset) : function_(std::make_shared<Function>()), open_blocks_(1) {
  function_->opset = opset;
}

Function& Draft::function() {
  if (finished_) fail("this builder has built its program; make a new one");
  return *function_;
}

Location Draft::locate(const CallSite& site) {
  if (origin) return origin->location;
  auto& file = call_site_files_[site.file_name()];
  if (!file) file = std::make_shared<SourceFile>(SourceFile{site.file_name(), {}});
  return {file, static_cast<int>(site.line())};
}

std::string Draft::free_name(std::string_view wanted) {
  std::string name(wanted);
  if (names_.find(name) == nullptr) return name;
  int& suffix = next_suffix_[name];
  while (true) {
    name = fmt::format("{}_{}", wanted, ++suffix);
    if (names_.find(name) == nullptr) return name;
  }
}

Value& Draft::define(std::string_view name, Type type) {
  Value& value = function().add_value({name.empty() ? "" : free_name(name), std::move(type)});
  if (!name.empty()) names_.add(value);
  return value;
}

const Value& Draft::own(Var var) const {
  if (&var.draft() != this) fail("the value '{}' belongs to another builder", var.name());
  return var.value();
}

Var Draft::parameter(const std::string& name, Type type) {
  function();
  if (name.empty()) fail("an input needs a name");
  if (type.rank() > kMaxRank ||
      std::ranges::any_of(type.shape, [](auto n) { return n < kUnknown; })) {
    fail("'{}' cannot have the shape {}", name, to_string(type.shape));
  }
  if (Value* other = names_.find(name); other != nullptr && open_blocks_.size() == 1) {
    // A port's name is its identity, so whatever else has it gives way.
    if (std::ranges::count(open_blocks_[0].inputs, other) > 0)
      fail("two inputs are called '{}'", name);
    other->name = free_name(name);
    names_.add(*other);
  }
  const Value& value = define(name, std::move(type));
  open_blocks_.back().inputs.push_back(&value);
  return {*this, value};
}

Var Draft::constant(std::string_view name, Type type, std::shared_ptr<const Constant> constant) {
  Value& value = define(name, std::move(type));
  value.constant = std::move(constant);
  return {*this, value};
}

Var Draft::literal(Tensor value) {
  Type type = Type::of(value);
  return constant({}, std::move(type), std::make_shared<Constant>(Constant{std::move(value)}));
}

Op Draft::make_op(std::string_view kind, const Operands& operands, Location location) {
  Op op{.kind = std::string(kind),
        .definition = OpTable::instance().find(kind, function().opset),
        .location = std::move(location)};
  op.arguments.reserve(operands.size());
  for (const auto& [name, operand] : operands) {
    std::vector<const Value*> values;
    if (const auto* var = std::get_if<Var>(&operand.content)) {
      if (*var) values.push_back(&own(*var));
    } else if (const auto* vars = std::get_if<std::vector<Var>>(&operand.content)) {
      for (const Var each : *vars) values.push_back(&own(each));
    } else if (const auto* tensor = std::get_if<Tensor>(&operand.content)) {
      values.push_back(&literal(*tensor).value());
    } else if (const auto* whole = std::get_if<std::int64_t>(&operand.content)) {
      values.push_back(
          &literal(whole_number(dtype_for_number(op, operands, name, true), *whole)).value());
    } else {
      const DType dtype = dtype_for_number(op, operands, name, false);
      values.push_back(&literal(Tensor::scalar(dtype, std::get<double>(operand.content))).value());
    }
    if (!values.empty()) op.arguments.push_back({std::string(name), std::move(values)});
  }
  return op;
}

std::vector<Var> Draft::append(Op op, std::span<const Value* const> like) {
  poll_interrupt();
  std::vector<Type> types = infer_types(op);
  Op& added = function().add_op(std::move(op));
  std::vector<Var> results;
  for (std::size_t i = 0; i < types.size(); ++i) {
    Value& value =
        i < like.size()
            ? define(like[i]->name, refine(std::move(types[i]), like[i]->type))
            : define(origin ? origin->stem + "_" + added.kind : added.kind, std::move(types[i]));
    value.producer = &added;
    added.results.push_back(&value);
    results.emplace_back(*this, value);
  }
  open_blocks_.back().ops.push_back(&added);
  return results;
}

Block Draft::block(FunctionRef<std::vector<Var>()> fill) {
  if (open_blocks_.size() > kMaxNesting)
    fail("blocks nest deeper than the limit of {}", kMaxNesting);
  open_blocks_.emplace_back();
  try {
    for (const Var output : fill()) open_blocks_.back().outputs.push_back(&own(output));
  } catch (...) {
    open_blocks_.pop_back();
    throw;
  }
  Block done = std::move(open_blocks_.back());
  open_blocks_.pop_back();
  drop_dead_ops(done, function_->values.size());
  return done;
}

const Value& Draft::name_output(const std::string& name, Var var) {
  if (name.empty()) fail("an output needs a name");
  const Block& body = open_blocks_[0];
  const auto is_port = [&](const Value& value) {
    const bool is_input = value.producer == nullptr && !value.constant;
    return is_input || std::ranges::count(body.outputs, &value) > 0;
  };
  if (own(var).name == name) return var.value();
  Value* other = names_.find(name);
  if (other != nullptr && is_port(*other)) fail("two ports are called '{}'", name);
  if (is_port(var.value())) {
    var = append(make_op("identity", {{"x", var}}, function_->location))[0];
  }
  Value& value = *function_->values[var.value().id];
  if (other != nullptr) {
    other->name = free_name(name);
    names_.add(*other);
  }
  value.name = name;
  names_.add(value);
  return value;
}

FunctionPtr Draft::finish(const NamedVars& outputs) {
  function();
  open_blocks_[0].outputs.clear();
  for (const auto& [name, var] : outputs) {
    const Value& value = name_output(name, var);
    open_blocks_[0].outputs.push_back(&value);
  }
  finished_ = true;
  function_->body = std::move(open_blocks_[0]);
  drop_dead_ops(function_->body, function_->values.size());
  drop_unreached(*function_, dropped_);
  return function_;
}

}  // namespace milane::mil

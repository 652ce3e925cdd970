#include "formats/assembler.h"

#include <algorithm>

#include "base/fail.h"
#include "base/interrupt.h"
#include "formats/names.h"
#include "mil/definition.h"

namespace milane::formats {

Assembler::Assembler(std::string name, Opset opset, Location location, Findings& findings)
    : findings_(findings), function_(std::make_shared<mil::Function>()), scopes_(1) {
  function_->name = std::move(name);
  function_->opset = opset;
  function_->location = std::move(location);
}

mil::Value& Assembler::define(Declaration declaration) {
  if (declaration.name.empty()) fail_at(declaration.location, "a value has no name");
  mil::Value& value = function_->add_value({declaration.name, std::move(declaration.type)});
  Binding& binding = names_[declaration.name];
  if (binding.value != nullptr && binding.depth == scopes_.size()) {
    findings_.diagnostics.push_back(
        {Level::error, "redefinition", value.name, std::move(declaration.location),
         fmt::format("'{}' is defined twice, so the program is not valid SSA", value.name),
         "give each value a name of its own"});
  } else if (scopes_.size() > 1) {
    scopes_.back().hidden.emplace_back(std::move(declaration.name), binding);
  }
  binding = {&value, scopes_.size()};
  return value;
}

void Assembler::parameter(Declaration declaration) {
  scopes_.back().block.inputs.push_back(&define(std::move(declaration)));
}

void Assembler::use(std::string_view name, const Location& location,
                    std::vector<const mil::Value*>& values) {
  const auto found = names_.find(std::string(name));
  if (found != names_.end() && found->second.value != nullptr) {
    values.push_back(found->second.value);
  } else {
    findings_.add("missing-param", location, fmt::format("'{}' is not defined", name),
                  "define it before its first use");
  }
}

const mil::Value* Assembler::literal(Literal literal) {
  mil::Value& value = function_->add_value({"", std::move(literal.type)});
  value.constant = std::make_shared<const mil::Constant>(std::move(literal.constant));
  return &value;
}

void Assembler::add_constant(Statement statement) {
  const Location& location = statement.op.location;
  if (statement.results.size() != 1) fail_at(location, "`const` has exactly one result");
  const auto val = std::find_if(statement.attributes.begin(), statement.attributes.end(),
                                [](const auto& attribute) { return attribute.first == "val"; });
  if (val == statement.attributes.end())
    fail_at(location, "`const` needs its value as an attribute: const()[val = ...]",
            "missing-param");

  Declaration& declared = statement.results[0];
  Literal& given = val->second;
  if (!compatible(declared.type, given.type)) {
    findings_.add("type-mismatch", location,
                  fmt::format("'{}' is declared {}, but its value is {}", declared.name,
                              declared.type.text(), given.type.text()));
  }
  declared.type = std::move(given.type);
  given.constant.location = location;
  define(std::move(declared)).constant =
      std::make_shared<const mil::Constant>(std::move(given.constant));
}

void Assembler::add(Statement statement) {
  poll_interrupt();
  mil::Op& op = statement.op;
  if (op.kind == "const") return add_constant(std::move(statement));
  check_limit(Limit::ops, function_->ops.size() + 1, "the function");

  for (auto& [name, value] : statement.attributes) {
    // Before iOS18, these ops have their parameters among the attributes.
    if (op.kind.starts_with("constexpr_") && name != "name") {
      op.arguments.push_back({name, {literal(std::move(value))}});
    } else if (value.type.is_tensor() && value.constant.data) {
      op.attributes.emplace_back(name, std::move(*value.constant.data));
    }
  }
  std::erase_if(op.arguments,
                [](const mil::Argument& argument) { return argument.values.empty(); });
  op.definition = mil::OpTable::instance().find(op.kind, function_->opset);

  mil::Op& added = function_->add_op(std::move(op));
  for (Declaration& result : statement.results) {
    mil::Value& value = define(std::move(result));
    value.producer = &added;
    added.results.push_back(&value);
  }
  scopes_.back().block.ops.push_back(&added);
}

void Assembler::open_block(const Location& location) {
  if (scopes_.size() > kMaxNesting)
    fail_at(location, fmt::format("blocks are nested past the limit of {}", kMaxNesting));
  scopes_.emplace_back();
}

mil::Block Assembler::close_block(std::vector<const mil::Value*> outputs) {
  Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const auto& [name, binding] : scope.hidden) names_[name] = binding;
  scope.block.outputs = std::move(outputs);
  return std::move(scope.block);
}

// A file's blocks may each use the same names, which the IR may not. The outermost keeps its own.
void Assembler::make_names_unique() {
  std::vector<mil::Value*> displaced;
  for (const auto& value : function_->values)
    if (!value->name.empty() && names_[value->name].value != value.get())
      displaced.push_back(value.get());
  if (displaced.empty()) return;

  NamePool pool;
  for (const auto& [name, binding] : names_)
    if (binding.value != nullptr) pool.claim(name);
  std::erase_if(displaced, [&](const mil::Value* value) { return pool.claim(value->name); });
  for (mil::Value* value : displaced) value->name = pool.fresh(value->name);
}

std::shared_ptr<mil::Function> Assembler::finish(std::vector<const mil::Value*> outputs) {
  function_->body = close_block(std::move(outputs));
  make_names_unique();
  return std::move(function_);
}

}  // namespace milane::formats

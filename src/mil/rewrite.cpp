#include "mil/rewrite.h"

#include <algorithm>

#include "base/fail.h"

namespace milane::mil {
namespace {

constexpr auto kCopyEveryOp = [](const Op&, Rewriter&) { return false; };

}  // namespace

Rewriter::Rewriter(const Function& source, std::optional<Opset> opset)
    : Rewriter(source, Builder(opset.value_or(source.opset))) {
  Function& function = b.draft().function();
  function.name = source.name;
  function.ports = source.ports;
  function.location = source.location;
}

Rewriter::Rewriter(const Function& source, Builder target)
    : b(std::move(target)), source_(source), mapped_(source.values.size()) {}

Var Rewriter::operator[](const Value& old) {
  Var& mapped = mapped_.at(old.id);
  if (!mapped && old.constant) mapped = b.draft().constant(old.name, old.type, old.constant);
  if (!mapped) fail("'{}' is used before the pass has made it", old.name);
  return mapped;
}

bool Rewriter::replace(const Op& op, Var result) { return replace(op, std::vector{result}); }

bool Rewriter::replace(const Op& op, const std::vector<Var>& results) {
  if (results.size() != op.results.size()) {
    fail_at(op.location,
            fmt::format("{} has {} results, not {}", op.kind, results.size(), op.results.size()));
  }
  for (std::size_t i = 0; i < results.size(); ++i) map(*op.results[i], results[i]);
  return true;
}

void Rewriter::copy_inputs() {
  for (const Value* input : source_.body.inputs) {
    if (!has(*input)) map(*input, b.draft().parameter(input->name, input->type));
  }
}

Op Rewriter::carry(const Op& op, const Operands& changes, RewriteRule rule) {
  Operands operands = changes;
  operands.reserve(changes.size() + op.arguments.size());
  for (const Argument& argument : op.arguments) {
    if (std::ranges::count(changes, argument.name, &Operands::value_type::first) > 0) continue;
    if (argument.values.size() == 1) {
      operands.emplace_back(argument.name, (*this)[*argument.values[0]]);
      continue;
    }
    std::vector<Var> values;
    for (const Value* value : argument.values) values.push_back((*this)[*value]);
    operands.emplace_back(argument.name, std::move(values));
  }
  Op carried = b.draft().make_op(op.kind, operands, op.location);
  carried.attributes = op.attributes;
  for (const Block& block : op.blocks) {
    carried.blocks.push_back(b.draft().block([&] {
      for (const Value* input : block.inputs) {
        map(*input, b.draft().parameter(input->name, input->type));
      }
      apply(block, rule);
      std::vector<Var> outputs;
      for (const Value* output : block.outputs) outputs.push_back((*this)[*output]);
      return outputs;
    }));
  }
  return carried;
}

std::vector<Var> Rewriter::copy(const Op& op, RewriteRule rule) {
  std::vector<Var> results = b.draft().append(carry(op, {}, rule), op.results);
  replace(op, results);
  return results;
}

std::vector<Var> Rewriter::copy(const Op& op) { return copy(op, kCopyEveryOp); }

std::vector<Var> Rewriter::copy_with(const Op& op, const Operands& changes) {
  // Only the names carry over: the old types may no longer hold.
  std::vector<Value> names;
  for (const Value* result : op.results) names.push_back({result->name, {.ranked = false}});
  std::vector<const Value*> like;
  for (const Value& name : names) like.push_back(&name);
  return b.draft().append(carry(op, changes, kCopyEveryOp), like);
}

void Rewriter::apply(const Block& block, RewriteRule rule) {
  // Names grow with each pass that rewrites an op, so their stem is cut short.
  constexpr std::size_t kLongestStem = 48;
  const std::optional<Draft::Origin> outer = b.draft().origin;
  for (const Op* op : block.ops) {
    b.draft().origin = Draft::Origin{op->location, op->name().substr(0, kLongestStem)};
    if (!rule(*op, *this)) copy(*op, rule);
  }
  b.draft().origin = outer;
}

FunctionPtr Rewriter::finish() {
  NamedVars outputs;
  for (const Value* output : source_.body.outputs)
    outputs.emplace_back(output->name, (*this)[*output]);
  return b.draft().finish(outputs);
}

FunctionPtr rewrite(const Function& function, RewriteRule rule) {
  Rewriter rewriter(function);
  rewriter.copy_inputs();
  rewriter.apply(function.body, rule);
  return rewriter.finish();
}

}  // namespace milane::mil

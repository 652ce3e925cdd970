#include "transforms/autodiff/split.h"

#include <algorithm>
#include <utility>

#include "mil/rewrite.h"

namespace milane::transforms {
namespace {

using NamedValues = std::vector<std::pair<std::string, const mil::Value*>>;

/// What `outputs` are computed from, up to the values at which `stops`.
std::vector<bool> ancestors(const mil::Function& function, const NamedValues& outputs,
                            FunctionRef<bool(const mil::Value&)> stops) {
  std::vector<bool> needed(function.values.size());
  for (const auto& output : outputs) needed[output.second->id] = true;
  for (auto op = function.body.ops.rbegin(); op != function.body.ops.rend(); ++op) {
    const auto is_computed = [&](const mil::Value* v) { return needed[v->id] && !stops(*v); };
    if (std::ranges::any_of((*op)->results, is_computed))
      mil::for_each_operand(**op, [&](const mil::Value& value) { needed[value.id] = true; });
  }
  return needed;
}

mil::FunctionPtr extract(const mil::Function& function, const NamedValues& given,
                         const NamedValues& outputs) {
  mil::Rewriter r(function);
  for (const auto& [name, value] : given) r.map(*value, r.b.draft().parameter(name, value->type));
  const std::vector<bool> needed =
      ancestors(function, outputs, [&](const mil::Value& value) { return r.has(value); });
  const auto is_missing = [&](const mil::Value* v) { return needed[v->id] && !r.has(*v); };
  for (const mil::Value* input : function.body.inputs)
    if (is_missing(input)) r.map(*input, r.b.draft().parameter(input->name, input->type));
  for (const mil::Op* op : function.body.ops)
    if (std::ranges::any_of(op->results, is_missing)) r.copy(*op);

  NamedVars results;
  for (const auto& [name, value] : outputs) results.emplace_back(name, r[*value]);
  return r.b.draft().finish(results);
}

}  // namespace

Halves split_function(const mil::Function& function, const std::vector<std::string>& late_outputs,
                      FunctionRef<bool(const mil::Value&)> hand_on, const std::string& prefix) {
  NamedValues early;
  NamedValues late;
  for (const mil::Value* output : function.body.outputs) {
    const bool is_late = std::ranges::count(late_outputs, output->name) > 0;
    (is_late ? late : early).emplace_back(output->name, output);
  }
  Halves halves;
  NamedValues handed;
  const std::vector<bool> needed = ancestors(function, late, hand_on);
  for (const auto& value : function.values) {
    if (!needed[value->id] || !hand_on(*value)) continue;
    halves.handed_on.push_back(prefix + std::to_string(handed.size()));
    handed.emplace_back(halves.handed_on.back(), value.get());
  }
  early.insert(early.end(), handed.begin(), handed.end());
  halves.early = extract(function, {}, early);
  halves.late = extract(function, handed, late);
  return halves;
}

}  // namespace milane::transforms

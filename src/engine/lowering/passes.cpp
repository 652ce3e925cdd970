#include "engine/lowering/passes.h"

#include <algorithm>

namespace milane::engine {

mil::FunctionPtr rewrite_where(mil::FunctionPtr function, FunctionRef<bool(const mil::Op&)> wanted,
                               mil::RewriteRule rule) {
  std::vector<const mil::Op*> chosen;
  std::ranges::copy_if(function->body.ops, std::back_inserter(chosen),
                       [&](const mil::Op* op) { return wanted(*op); });
  if (chosen.empty()) return function;
  std::size_t next = 0;
  bool changed = false;
  mil::FunctionPtr result = mil::rewrite(*function, [&](const mil::Op& op, mil::Rewriter& r) {
    if (next == chosen.size() || chosen[next] != &op) return false;
    ++next;
    const bool replaced = rule(op, r);
    changed = changed || replaced;
    return replaced;
  });
  if (changed) return result;
  return function;
}

bool is_plain(const mil::Op& op) {
  const auto is_sized = [](const mil::Value* value) {
    return value->type.is_tensor() && value->type.is_static() &&
           std::ranges::count(value->shape(), 0) == 0;
  };
  // The shape of a scalar is an empty list of integers.
  const auto is_fine = [&](const mil::Value* value) {
    return is_sized(value) || (value->constant && is_integer(value->dtype()));
  };
  return op.blocks.empty() && !op.results.empty() && std::ranges::all_of(op.results, is_sized) &&
         std::ranges::all_of(op.arguments, [&](const mil::Argument& argument) {
           return std::ranges::all_of(argument.values, is_fine);
         });
}

bool is_half_precision(const mil::Op& op) {
  const auto is_half = [](const mil::Value* value) {
    return value->constant || value->dtype() == DType::fp16 || value->dtype() == DType::boolean;
  };
  return is_plain(op) && std::ranges::all_of(op.results, is_half) &&
         std::ranges::all_of(op.arguments, [&](const mil::Argument& argument) {
           return std::ranges::all_of(argument.values, is_half);
         });
}

}  // namespace milane::engine

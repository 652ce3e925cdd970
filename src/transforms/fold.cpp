#include "transforms/fold.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "base/fail.h"
#include "kernels/reference.h"
#include "mil/definition.h"

namespace milane::transforms {
namespace {

using mil::Op;
using mil::Type;
using mil::Value;

// A result this small is worth folding even if its operands are smaller.
constexpr double kHarmlessBytes = 64 * 1024;

double bytes_of(const Type& type) {
  double bytes = bits_of(type.dtype) / 8.0;
  for (const std::int64_t length : type.shape) bytes *= static_cast<double>(length);
  return bytes;
}

bool is_decoder(const Op& op) { return op.kind.starts_with("constexpr_"); }

// Whether the same operands always give the same tensors.
bool is_computable(const Op& op) {
  const auto is_tensor = [](const Value* result) { return result->type.is_tensor(); };
  return op.blocks.empty() && !op.results.empty() && !op.kind.starts_with("random_") &&
         std::all_of(op.results.begin(), op.results.end(), is_tensor) &&
         kernels::KernelTable::reference().find(op.kind) != nullptr;
}

// `op` reading what `resolve` makes of its operands, if that is a constant tensor for each.
std::optional<Op> on_constants(const Op& op, FunctionRef<const Value&(const Value&)> resolve) {
  for (const mil::Argument& argument : op.arguments) {
    for (const Value* value : argument.values) {
      const Value& resolved = resolve(*value);
      if (!resolved.constant || !resolved.type.is_tensor()) return std::nullopt;
    }
  }
  Op resolved = op;
  for (mil::Argument& argument : resolved.arguments) {
    for (const Value*& value : argument.values) value = &resolve(*value);
  }
  return resolved;
}

bool is_worth_folding(const Op& op, const std::vector<Type>& types, const FoldOptions& options) {
  double read = 0;
  double made = 0;
  mil::for_each_operand(op, [&](const Value& value) { read += bytes_of(value.type); });
  for (const Type& type : types) {
    if (!type.is_static()) continue;
    if (element_count(type.shape) > options.max_elements) return false;
    made += bytes_of(type);
  }
  return is_decoder(op) || made <= std::max(read, kHarmlessBytes);
}

// The results of an op on constants; none if their shapes depend on data that is absent.
std::vector<Var> compute(const Op& op, const std::vector<Type>& types, Builder& b) {
  std::vector<Tensor> operands;
  const Value* absent = nullptr;
  mil::for_each_operand(op, [&](const Value& value) {
    if (value.data() != nullptr) {
      operands.push_back(*value.data());
    } else {
      absent = &value;
    }
  });
  std::vector<Var> results;
  if (absent == nullptr) {
    for (Tensor& tensor : kernels::evaluate(op, operands)) {
      results.push_back(b.constant(std::move(tensor), op.result(results.size()).name));
    }
    return results;
  }
  for (const Type& type : types) {
    if (!type.is_static()) return {};
    results.push_back(absent_constant(b, op.result(results.size()).name, type, absent));
  }
  return results;
}

Var as_constant_within(Var value, int depth) {
  const Op* op = value.value().producer;
  if (op == nullptr || depth == 0 || !is_computable(*op)) return value;
  std::vector<std::pair<const Value*, Var>> known;
  const auto resolved = on_constants(*op, [&](const Value& operand) -> const Value& {
    for (const auto& [old, constant] : known) {
      if (old == &operand) return constant.value();
    }
    known.emplace_back(&operand, as_constant_within({value.draft(), operand}, depth - 1));
    return known.back().second.value();
  });
  if (!resolved) return value;
  Builder b(value.draft());
  const std::vector<Var> results = compute(*resolved, mil::infer_types(*resolved), b);
  const auto at = std::find(op->results.begin(), op->results.end(), &value.value());
  return results.empty() ? value : results[at - op->results.begin()];
}

}  // namespace

Var absent_constant(Builder& b, std::string_view name, Type type, const Value* origin) {
  auto constant = std::make_shared<mil::Constant>();
  if (origin != nullptr && origin->constant->blob &&
      element_count(origin->shape()) == element_count(type.shape)) {
    constant->blob = {origin->constant->blob->path, origin->constant->blob->offset, {}, {}};
  }
  return b.draft().constant(name.empty() ? "weight" : name, std::move(type), std::move(constant));
}

Var as_constant(Var value) {
  // Joint compression nests three decoders, and a pass puts a few layout ops on top.
  constexpr int kDeepest = 8;
  return as_constant_within(value, kDeepest);
}

bool fold_op(const Op& op, mil::Rewriter& r, const FoldOptions& options) {
  if (op.kind == "shape") {
    const Type& type = r[op.input("x")].value().type;
    if (!type.is_static()) return false;
    const Tensor lengths = Tensor::from({type.rank()}, type.shape).to(DType::int32);
    return r.replace(op, r.b.constant(lengths, op.name()));
  }
  if (options.keep_compressed && is_decoder(op)) return false;
  const auto resolved = on_constants(
      op, [&](const Value& old) -> const Value& { return old.constant ? old : r[old].value(); });
  if (!resolved || !is_computable(op)) return false;
  try {
    const std::vector<Type> types = mil::infer_types(*resolved);
    if (!is_worth_folding(*resolved, types, options)) return false;
    const std::vector<Var> results = compute(*resolved, types, r.b);
    return !results.empty() && r.replace(op, results);
  } catch (const Error&) {
    return false;  // It may lie on a branch that never runs; if not, the run reports it.
  }
}

mil::FunctionPtr fold(const mil::Function& function, const FoldOptions& options) {
  return mil::rewrite(function,
                      [&](const Op& op, mil::Rewriter& r) { return fold_op(op, r, options); });
}

}  // namespace milane::transforms

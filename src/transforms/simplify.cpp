#include "transforms/simplify.h"

#include <algorithm>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/shape.h"

namespace milane::transforms {
namespace {

using mil::Op;
using mil::Rewriter;
using mil::Value;

// The `x` of the op that made `value`.
Var source_of(Var value) { return {value.draft(), value.value().producer->input("x")}; }

bool is_made_by(Var value, std::string_view kind) {
  return value.value().producer != nullptr && value.value().producer->kind == kind;
}

Var simpler_reshape(const Op& op, Rewriter& r) {
  const Var x = r[op.input("x")];
  if (x.shape() == op.result().shape()) return x;
  const Op* producer = x.value().producer;
  if (producer == nullptr || !is_reshape(*producer)) return {};
  return r.b.reshape(source_of(x), op.result().shape());
}

Var simpler_transpose(const Op& op, Rewriter& r) {
  const Var x = r[op.input("x")];
  if (op.constant("perm") == nullptr || !x.value().type.ranked) return {};
  Shape perm = op.integers("perm");
  for (std::int64_t& axis : perm) axis = normalize_axis(axis, perm.size());
  if (std::is_sorted(perm.begin(), perm.end())) return x;
  if (!is_made_by(x, "transpose") || x.value().producer->constant("perm") == nullptr) return {};
  const Shape inner = x.value().producer->integers("perm");
  for (std::int64_t& axis : perm) axis = normalize_axis(inner[axis], perm.size());
  return r.b.transpose(source_of(x), perm);
}

// Whether every value of one type is also a value of the other.
bool is_widening(DType from, DType to) {
  if (from == DType::boolean) return true;
  if (to == DType::fp32) return bits_of(from) <= 16;
  return to == DType::int32 && is_integer(from) && bits_of(from) <= 16;
}

Var simpler_cast(const Op& op, Rewriter& r) {
  const Var x = r[op.input("x")];
  const DType to = op.result().dtype();
  if (x.dtype() == to) return x;
  if (!is_made_by(x, "cast")) return {};
  const Var source = source_of(x);
  if (!is_widening(source.dtype(), x.dtype()) || (to != source.dtype() && !is_float(to))) return {};
  return r.b.cast(source, to);
}

// What `op` comes to if it does nothing or undoes its producer; otherwise an empty `Var`.
Var simpler(const Op& op, Rewriter& r) {
  if (op.kind == "identity") return r[op.input("x")];
  if (op.kind == "transpose") return simpler_transpose(op, r);
  if (op.kind == "cast") return simpler_cast(op, r);
  if (op.kind == "concat" && op.inputs("values").size() == 1 &&
      op.inputs("values")[0]->rank() > 0) {
    return r[op.inputs("values")[0]];
  }
  return is_reshape(op) ? simpler_reshape(op, r) : Var();
}

template <typename T>
void append_bits(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// A small constant is known by its content, a large one by its storage, and the rest by their id.
void append_identity(std::string& key, const Value& value) {
  constexpr std::size_t kSmallBytes = 128;
  const Tensor* data = value.data();
  if (data == nullptr || (data->dtype() == DType::string && data->rank() > 0)) {
    key += 'v';
    return append_bits(key, value.id);
  }
  key += 'c';
  append_bits(key, data->dtype());
  append_bits(key, data->rank());
  for (const std::int64_t length : data->shape()) append_bits(key, length);
  if (data->dtype() == DType::string) {
    append_bits(key, data->strings()[0].size());
    key += data->strings()[0];
  } else if (data->bytes().size() <= kSmallBytes) {
    key.append(reinterpret_cast<const char*>(data->bytes().data()), data->bytes().size());
  } else {
    append_bits(key, reinterpret_cast<std::uintptr_t>(data->bytes().data()));
  }
}

std::string key_of(const Op& op, FunctionRef<const Value&(const Value&)> resolve) {
  std::string key = op.kind;
  for (const mil::Argument& argument : op.arguments) {
    key.append(1, ' ').append(argument.name).append(1, '=');
    for (const Value* value : argument.values) append_identity(key, resolve(*value));
  }
  return key;
}

// Whether `simpler` or `inline_constant_cond` might take `op`, or an op in its blocks.
bool may_vanish(const Op& op) {
  if (op.kind == "identity" || !op.blocks.empty()) return true;
  if (op.kind == "concat") return op.inputs("values").size() == 1;
  const bool reshapes = is_reshape(op);
  if (!reshapes && op.kind != "transpose" && op.kind != "cast") return false;
  const Op* producer = op.input("x").producer;
  const bool repeats =
      producer != nullptr && (reshapes ? is_reshape(*producer) : producer->kind == op.kind);
  return repeats || op.input("x").type == op.result().type;
}

class Simplifier {
 public:
  explicit Simplifier(const mil::Function& function) : shareable_(function.values.size()) {
    // What a nested block computes is not visible outside it.
    for (const Op* op : function.body.ops) {
      if (op->results.empty() || !op->blocks.empty() || !op->result().type.is_tensor()) continue;
      shareable_[op->result().id] = !op->kind.starts_with("random_") &&
                                    !op->kind.starts_with("list_") && !op->kind.ends_with("_state");
    }
  }

  bool visit(const Op& op, Rewriter& r) {
    if (const Var same = simpler(op, r)) return r.replace(op, same);
    if (op.results.empty() || !shareable_[op.result().id]) {
      return inline_constant_cond(
          op, r, [this](const Op& inner, Rewriter& rewriter) { return visit(inner, rewriter); });
    }
    const auto [entry, is_new] = seen_.try_emplace(
        key_of(op, [&](const Value& old) -> const Value& { return r[old].value(); }));
    if (is_new) entry->second = r.copy(op);
    return r.replace(op, entry->second);
  }

 private:
  std::vector<bool> shareable_;  // By the id of an op's first result.
  std::unordered_map<std::string, std::vector<Var>> seen_;
};

}  // namespace

bool is_reshape(const Op& op) {
  const bool reshapes = op.kind == "reshape" || op.kind == "expand_dims" || op.kind == "squeeze" ||
                        op.kind == "flatten2d" || op.kind == "reshape_like";
  // In a target shape a zero does not mean an empty axis.
  return reshapes && op.input("x").type.is_static() && op.result().type.is_static() &&
         element_count(op.result().shape()) > 0;
}

bool inline_constant_cond(const Op& op, Rewriter& r, mil::RewriteRule rule) {
  if (op.kind != "cond") return false;
  const Tensor* predicate = r[op.input("pred")].value().data();
  if (predicate == nullptr || predicate->size() != 1) return false;
  const mil::Block& taken = op.blocks.at(predicate->at(0) != 0 ? 0 : 1);
  r.apply(taken, rule);
  std::vector<Var> results;
  for (const Value* output : taken.outputs) results.push_back(r[*output]);
  return r.replace(op, results);
}

mil::FunctionPtr simplify(const mil::Function& function) {
  Simplifier simplifier(function);
  return mil::rewrite(function, [&](const Op& op, Rewriter& r) { return simplifier.visit(op, r); });
}

mil::FunctionPtr simplify(mil::FunctionPtr function) {
  std::vector<std::size_t> hashes;
  for (const Op* op : function->body.ops) {
    if (may_vanish(*op)) return simplify(*function);
    hashes.push_back(std::hash<std::string>()(key_of(*op, std::identity())));
  }
  std::ranges::sort(hashes);
  if (std::ranges::adjacent_find(hashes) == hashes.end()) return function;
  return simplify(*function);
}

}  // namespace milane::transforms

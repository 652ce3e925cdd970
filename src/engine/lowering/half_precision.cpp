// Each op that can be is computed in fp16. Its results are cast back only for a port, or for an op
// that keeps its precision.

#include <algorithm>
#include <cmath>
#include <span>

#include "base/numbers.h"
#include "base/thread_pool.h"
#include "engine/lowering/passes.h"
#include "engine/lowering/rewrites/forms.h"
#include "engine/rules/match.h"
#include "mil/definition.h"
#include "transforms/fold.h"
#include "transforms/simplify.h"

namespace milane::engine {
namespace {

using mil::Op;
using mil::Value;

bool is_wide(DType dtype) { return is_float(dtype) && dtype != DType::fp16; }

// Finite values stay finite, as the -3.4e38 of an attention mask must.
Tensor saturated_halves(const Tensor& wide) {
  Tensor halves = Tensor::uninitialized(DType::fp16, wide.shape());
  const std::span<Half> all = halves.mutable_values<Half>();
  ThreadPool::shared().run_ranges(wide.size(), 1 << 16, [&](std::int64_t begin, std::int64_t end) {
    convert(wide.dtype(), wide.bytes().data() + begin * bits_of(wide.dtype()) / 8, DType::fp16,
            reinterpret_cast<std::byte*>(&all[begin]), end - begin);
    for (std::int64_t i = begin; i < end; ++i) {
      if ((all[i].bits & 0x7FFF) == 0x7C00 && std::isfinite(wide.at(i))) --all[i].bits;
    }
  });
  return halves;
}

// A scalar such as the 1e6 of `x / 1e6`, which fp16 would change. One that is larger still, or
// that is a bound, only stands for "very large".
bool has_oversized_scalar(const Op& op) {
  if (op.kind != "mul" && op.kind != "real_div" && op.kind != "floor_div" && op.kind != "mod") {
    return false;
  }
  return std::ranges::any_of(op.arguments, [](const mil::Argument& argument) {
    const double magnitude = std::abs(lone_number(*argument.values[0]).value_or(0));
    return magnitude > kHalfMax && magnitude < 1e9;
  });
}

// By value id: floats that come from integers alone and end as integers again. They are indices
// and counts, and fp16 holds no odd number above 2048.
std::vector<bool> find_index_arithmetic(const mil::Function& function) {
  std::vector<bool> from_integers(function.values.size());
  for (const Op* op : function.body.ops) {
    bool all = true;
    mil::for_each_operand(*op, [&](const Value& value) {
      all = all && (value.constant || is_integer(value.dtype()) || from_integers[value.id]);
    });
    for (const Value* result : op->results) from_integers[result->id] = all;
  }
  std::vector<bool> exact(function.values.size());
  for (auto op = function.body.ops.rbegin(); op != function.body.ops.rend(); ++op) {
    if ((*op)->results.empty()) continue;
    const Value& result = (*op)->result();
    if (!exact[result.id] && ((*op)->kind != "cast" || !is_integer(result.dtype()))) continue;
    mil::for_each_operand(**op, [&](const Value& value) {
      if (is_float(value.dtype()) && from_integers[value.id]) exact[value.id] = true;
    });
  }
  return exact;
}

bool takes_half(const Op& op, const mil::Argument& argument) {
  return op.definition->parameter(argument.name)->dtypes.contains(DType::fp16);
}

// Whether `op` reads a wide float, and would be an op for the engine if it did not.
bool can_narrow(const Op& op) {
  if (op.kind == "constexpr_cast") return true;
  if (op.kind == "cast") {
    return is_plain(op) && op.result().dtype() == DType::boolean &&
           op.input("x").dtype() != DType::boolean;
  }
  if (!is_plain(op) || op.definition->family == "random" || has_oversized_scalar(op)) return false;
  const bool codes = op.kind.ends_with("quantize") || is_decoder(op);
  const auto is_real = [&](const Value* value) {
    return is_float(value->dtype()) || value->dtype() == DType::boolean || codes;
  };
  bool reads_wide = false;
  for (const mil::Argument& argument : op.arguments) {
    for (const Value* value : argument.values) {
      const bool narrows = is_wide(value->dtype()) && takes_half(op, argument);
      if (!value->constant && (!is_real(value) || (is_wide(value->dtype()) && !narrows))) {
        return false;
      }
      reads_wide = reads_wide || narrows;
    }
  }
  return reads_wide && std::ranges::all_of(op.results, is_real);
}

class Narrower {
 public:
  explicit Narrower(const mil::Function& function)
      : wanted_(function.values.size()),
        needed_wide_(function.values.size()),
        halves_(function.values.size()) {
    const std::vector<bool> exact = find_index_arithmetic(function);
    for (const Op* op : function.body.ops) {
      if (can_narrow(*op) && !exact[op->result().id]) {
        wanted_[op->result().id] = true;
      } else {
        mil::for_each_operand(*op, [&](const Value& value) { needed_wide_[value.id] = true; });
      }
    }
    for (const Value* output : function.body.outputs) needed_wide_[output->id] = true;
  }

  bool wants(const Op& op) const { return !op.results.empty() && wanted_[op.result().id]; }

  bool narrow(const Op& op, mil::Rewriter& r) {
    if (op.kind == "constexpr_cast") {
      return r.replace(op, r.b.cast(r[op.input("source_val")], op.result().dtype()));
    }
    if (op.kind == "cast") return r.replace(op, r.b.binary("not_equal", half(op.input("x"), r), 0));
    Operands changes;
    for (const mil::Argument& argument : op.arguments) {
      if (!takes_half(op, argument)) continue;
      std::vector<Var> values;
      for (const Value* value : argument.values) {
        values.push_back(is_wide(value->dtype()) ? operand(op, *value, r) : r[*value]);
      }
      changes.emplace_back(argument.name, std::move(values));
    }
    std::vector<Var> results = r.copy_with(op, changes);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (needed_wide_[op.result(i).id]) results[i] = r.b.cast(results[i], op.result(i).dtype());
    }
    return r.replace(op, results);
  }

 private:
  // A small number that keeps a divisor or a logarithm from zero must not become zero itself.
  Var operand(const Op& op, const Value& old, mil::Rewriter& r) {
    constexpr double kLeastHalf = 0x1p-24;
    const bool guards =
        op.kind == "add" || op.kind == "maximum" || op.kind == "clip" || op.find("epsilon") == &old;
    const double value = lone_number(old).value_or(0);
    if (guards && value > 1e-20 && value < kLeastHalf) {
      return r.b.constant(Tensor::full(DType::fp16, old.shape(), kLeastHalf), old.name);
    }
    return half(old, r);
  }

  Var half(const Value& old, mil::Rewriter& r) {
    Var& known = halves_[old.id];
    if (known) return known;
    Var x = r[old];
    const Op* cast = x.value().producer;
    if (cast != nullptr && cast->kind == "cast" && x.dtype() == DType::fp32) {
      x = Var(x.draft(), cast->input("x"));
    }
    const Value& value = x.value();
    if (!value.constant || x.dtype() == DType::fp16) return known = r.b.cast(x, DType::fp16);
    if (value.data() == nullptr) {
      return known = transforms::absent_constant(r.b, value.name, {DType::fp16, x.shape()}, &value);
    }
    return known = r.b.constant(saturated_halves(*value.data()), value.name);
  }

  // By the id of the old value; `wanted_` by that of an op's first result.
  std::vector<bool> wanted_;
  std::vector<bool> needed_wide_;
  std::vector<Var> halves_;
};

}  // namespace

mil::FunctionPtr to_half_precision(mil::FunctionPtr function) {
  Narrower narrower(*function);
  return rewrite_where(
      std::move(function), [&](const Op& op) { return narrower.wants(op); },
      [&](const Op& op, mil::Rewriter& r) { return narrower.narrow(op, r); });
}

mil::FunctionPtr fold_weights(mil::FunctionPtr function) {
  // A larger broadcast is left for the CPU to make.
  constexpr std::int64_t kMostElements = 1 << 24;
  std::vector<bool> fixed(function->values.size());
  const auto reads_only_weights = [&](const Op& op) {
    if (!is_plain(op) || is_decoder(op) || op.definition->family == "random") return false;
    if (op.kind == "cast" && is_wide(op.result().dtype())) return false;
    bool all = true;
    std::int64_t most = kMostElements;
    mil::for_each_operand(op, [&](const Value& value) {
      all = all && (mil::is_weight(value) || fixed[value.id]);
      most = std::max(most, element_count(value.shape()));
    });
    all = all && element_count(op.result().shape()) <= most;
    for (const Value* result : op.results) fixed[result->id] = all;
    return all;
  };
  return rewrite_where(std::move(function), reads_only_weights, [](const Op& op, mil::Rewriter& r) {
    if (transforms::is_reshape(op)) {
      return r.replace(op, reshaped(r[op.input("x")], op.result().shape()));
    }
    std::vector<Var> results = r.copy(op);
    for (Var& result : results) result = transforms::as_constant(result);
    return r.replace(op, results);
  });
}

}  // namespace milane::engine

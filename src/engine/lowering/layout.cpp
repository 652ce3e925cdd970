// The engine computes a product as a convolution over channels, so a `linear` on [B, S, C] costs
// a transpose on each side. A chain of projections that stays in [B, C, 1, S] pays for two in all.

#include <algorithm>
#include <numeric>

#include "engine/cost/cost.h"
#include "engine/lowering/passes.h"
#include "engine/lowering/rewrites/forms.h"
#include "engine/rules/match.h"
#include "engine/rules/rules.h"
#include "mil/window.h"

namespace milane::engine {
namespace {

using mil::Op;
using mil::Value;

const Value* projection_weight(const Op& op) {
  if (op.kind != "linear" && (op.kind != "matmul" || op.flag("transpose_x"))) return nullptr;
  const Value& weight = op.input(op.kind == "linear" ? "weight" : "y");
  const int rank = op.input("x").rank();
  // A compressed weight cannot be transposed without being decoded.
  const bool has_rows = op.kind == "linear" || op.flag("transpose_y") || weight.constant;
  const bool fits = mil::is_weight(weight) && weight.rank() == 2 && (rank == 2 || rank == 3);
  return fits && has_rows ? &weight : nullptr;
}

// For a value of rank 3 or less, read as [B, S, C].
Var channels_first(Var x) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), 3 - shape.size(), 1);
  if (shape[1] > 1 && shape[2] > 1) x = swap_axes(x, -1, -2);
  return reshaped(x, {shape[0], shape[2], 1, shape[1]});
}

Var channels_last(Var x, Shape shape) {
  if (x.dim(1) == 1 || x.dim(3) == 1) return reshaped(x, shape);
  std::swap(shape.back(), shape[shape.size() - 2]);
  return swap_axes(reshaped(x, shape), -1, -2);
}

// The elements that go through a transpose when `value` changes its layout.
double turning_cost(const Value& value) {
  const bool is_free = value.rank() < 2 || value.dim(-1) == 1 || value.dim(-2) == 1;
  return is_free ? 0 : elements_in(value.shape());
}

// Projections, and the elementwise ops between them, that could share one layout.
class Chains {
 public:
  explicit Chains(const mil::Function& function)
      : parents_(function.values.size()),
        in_chain_(function.values.size()),
        leaves_(function.values.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Op* op : function.body.ops) {
      const bool joins = projection_weight(*op) != nullptr || follows(*op);
      in_chain_[op->result().id] = joins;
      mil::for_each_operand(*op, [&](const Value& value) {
        if (!joins) leaves_[value.id] = true;
        if (joins && !is_fixed(value)) parents_[root(value.id)] = root(op->result().id);
      });
    }
    for (const Value* output : function.body.outputs) leaves_[output->id] = true;
    keep_those_that_save(function);
  }

  bool any() const { return std::ranges::count(in_chain_, true) > 0; }
  bool holds(const Value& value) const { return in_chain_[value.id]; }
  /// Whether something outside the chain reads it.
  bool leaves(const Value& value) const { return leaves_[value.id]; }

 private:
  bool follows(const Op& op) const {
    bool ready = is_elementwise(op) && op.result().rank() >= 2 && op.result().rank() <= 3;
    mil::for_each_operand(
        op, [&](const Value& value) { ready = ready && (value.constant || holds(value)); });
    return ready;
  }

  std::size_t root(std::size_t id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  // A chain saves each projection's own two transposes, and adds one at each of its ends.
  void keep_those_that_save(const mil::Function& function) {
    std::vector<double> saved(parents_.size());
    std::vector<bool> entered(parents_.size());
    for (const Op* op : function.body.ops) {
      const Value& y = op->result();
      if (!holds(y)) continue;
      double& total = saved[root(y.id)];
      if (leaves(y)) total -= turning_cost(y);
      if (projection_weight(*op) == nullptr) continue;
      const Value& x = op->input("x");
      total += elements_in(x.shape()) + elements_in(y.shape());
      if (!holds(x) && !entered[x.id]) total -= turning_cost(x);
      entered[x.id] = true;
    }
    for (std::size_t id = 0; id < saved.size(); ++id)
      in_chain_[id] = in_chain_[id] && saved[root(id)] > 0;
  }

  std::vector<std::size_t> parents_;  // By value id, as are the others.
  std::vector<bool> in_chain_;
  std::vector<bool> leaves_;
};

class ChannelsFirst {
 public:
  ChannelsFirst(const mil::Function& function, const Chains& chains)
      : chains_(chains), turned_(function.values.size()) {}

  bool turn(const Op& op, mil::Rewriter& r) {
    const Value* weight = projection_weight(op);
    const Var y = weight != nullptr ? convolve(op, r[*weight], r) : follow(op, r);
    turned_[op.result().id] = y;
    return !chains_.leaves(op.result()) || r.replace(op, channels_last(y, op.result().shape()));
  }

 private:
  Var turned(const Value& old, mil::Rewriter& r) {
    Var& known = turned_[old.id];
    return known ? known : (known = channels_first(r[old]));
  }

  Var convolve(const Op& op, Var weight, mil::Rewriter& r) {
    const mil::MatmulDims dims = mil::matmul_dims(op);
    if (!dims.transpose_y) weight = swap_axes(weight, 0, 1);
    return r.b.op("conv", {{"x", turned(op.input("x"), r)},
                           {"weight", reshaped(weight, {dims.n, dims.k, 1, 1})},
                           {"bias", r[op.find("bias")]},
                           {"strides", {1, 1}},
                           {"pad_type", "valid"},
                           {"pad", {0, 0, 0, 0}},
                           {"dilations", {1, 1}},
                           {"groups", 1}});
  }

  Var follow(const Op& op, mil::Rewriter& r) {
    Operands changes;
    for (const mil::Argument& argument : op.arguments) {
      const Value& value = *argument.values[0];
      if (is_elementwise_operand(argument.name) && value.rank() > 0) {
        changes.emplace_back(argument.name, turned(value, r));
      }
    }
    return r.copy_with(op, changes)[0];
  }

  const Chains& chains_;
  std::vector<Var> turned_;  // By the id of the old value.
};

std::int64_t count_faults(const mil::Function& function, const Chip& chip) {
  return std::ranges::count_if(find_faults(function, chip),
                               [](const Finding& finding) { return finding.level != Level::note; });
}

}  // namespace

mil::FunctionPtr choose_layout(mil::FunctionPtr segment, const Chip& chip) {
  // A smaller gain is lost in the model's error, and not worth a program that is harder to read.
  constexpr double kMargin = 0.98;
  const Chains chains(*segment);
  if (!chains.any()) return segment;
  ChannelsFirst layout(*segment, chains);
  mil::FunctionPtr turned = mil::rewrite(*segment, [&](const Op& op, mil::Rewriter& r) {
    return chains.holds(op.result()) && layout.turn(op, r);
  });
  const auto work_ms = [&](const mil::Function& function) {
    return estimate_cost(function, chip).latency_ms - fitted_parameters(chip).dispatch_ms;
  };
  if (work_ms(*turned) > kMargin * work_ms(*segment)) return segment;
  const std::int64_t faults = count_faults(*turned, chip);
  if (faults > 0 && faults > count_faults(*segment, chip)) return segment;
  return turned;
}

}  // namespace milane::engine

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "engine/lowering/passes.h"
#include "engine/lowering/rewrites/forms.h"
#include "mil/definition.h"
#include "transforms/fold.h"

namespace milane::engine {
namespace {

using mil::Op;

// Longer ones stay on the CPU: their steps are small, and compiling takes time for each.
constexpr std::int64_t kMostSteps = 64;

std::vector<Var> inline_block(const mil::Block& block, const std::vector<Var>& arguments,
                              mil::Rewriter& r) {
  for (std::size_t i = 0; i < block.inputs.size(); ++i) r.map(*block.inputs[i], arguments[i]);
  r.apply(block, [](const Op& op, mil::Rewriter& inner) { return transforms::fold_op(op, inner); });
  std::vector<Var> outputs;
  for (const mil::Value* output : block.outputs) outputs.push_back(r[*output]);
  return outputs;
}

bool unroll_loop(const Op& op, mil::Rewriter& r) {
  std::vector<Var> values;
  for (const mil::Value* value : op.inputs("loop_vars")) values.push_back(r[*value]);
  for (std::int64_t step = 0; step <= kMostSteps; ++step) {
    const Tensor* goes_on = inline_block(op.blocks[0], values, r)[0].value().data();
    if (goes_on == nullptr) break;
    if (goes_on->at(0) == 0) return r.replace(op, values);
    values = inline_block(op.blocks[1], values, r);
  }
  return false;
}

// One direction of an `rnn`, `gru` or `lstm`. Each gate has its own rows of the weights, so that
// nothing is sliced along the width.
class Cell {
 public:
  Cell(const Op& op, mil::Rewriter& r, const std::string& suffix)
      : op_(op), b_(r.b), units_(op.input("weight_hh").dim(1)) {
    const auto gate_rows = [&](const std::string& name, std::int64_t gate) {
      const Var whole = r[op.find(name)];
      return whole ? take(transforms::as_constant(whole), 0, gate * units_, units_) : Var();
    };
    for (std::int64_t gate = 0; gate * units_ < op.input("weight_hh").dim(0); ++gate) {
      gates_.push_back({b_.linear(r[op.input("x")], gate_rows("weight_ih" + suffix, gate),
                                  gate_rows("input_bias", gate)),
                        gate_rows("weight_hh" + suffix, gate), gate_rows("bias" + suffix, gate),
                        gate < 3 ? gate_rows("peephole" + suffix, gate) : Var()});
    }
  }

  // `h` and `c` are [1, batch, units].
  void step(std::int64_t time, Var& h, Var& c) {
    time_ = time;
    if (op_.kind == "lstm") {
      lstm_step(h, c);
    } else {
      h = op_.kind == "gru" ? gru_step(h) : activate("activation", input(0) + hidden(0, h));
    }
  }

 private:
  struct Gate {
    Var from_input;  // For all steps.
    Var weight;
    Var bias;
    Var peephole;
  };

  Var input(int gate) { return b_.slice(gates_[gate].from_input, 0, time_, 1); }
  Var hidden(int gate, Var h) { return b_.linear(h, gates_[gate].weight, gates_[gate].bias); }

  Var activate(std::string_view parameter, Var x) {
    const std::string name = lowercase(op_.text(parameter));
    if (name == "linear") return x;
    if (name.find("hard") != std::string::npos) return clipped(x * 0.2 + 0.5, 0, 1);
    return b_.unary(name == "scaled_tanh" ? "tanh" : name, x);
  }

  Var open(int gate, Var h, Var c = {}) {
    const Var sum = input(gate) + hidden(gate, h);
    const Var peephole = gates_[gate].peephole;
    return activate("recurrent_activation", peephole ? sum + c * peephole : sum);
  }

  Var gru_step(Var h) {
    const Var reset = open(0, h);
    const bool after = op_.constant("reset_after") != nullptr && op_.flag("reset_after");
    const Var fresh =
        activate("activation", input(1) + (after ? reset * hidden(1, h) : hidden(1, reset * h)));
    return fresh + open(2, h) * (h - fresh);
  }

  void lstm_step(Var& h, Var& c) {
    const Var kept = open(1, h, c) * c;
    const Var fresh = activate("cell_activation", input(3) + hidden(3, h));
    c = kept + open(0, h, c) * fresh;
    if (op_.find("clip") != nullptr) c = clipped(c, -op_.real("clip"), op_.real("clip"));
    const Var gate = open(2, h, c);
    h = gate * activate("activation", c);
  }

  const Op& op_;
  Builder b_;
  std::int64_t units_;
  std::vector<Gate> gates_;
  std::int64_t time_ = 0;
};

// The op's results for one direction; `second` is the backward half of a bidirectional one.
std::vector<Var> unroll_direction(const Op& op, mil::Rewriter& r, bool second) {
  const std::int64_t steps = op.input("x").dim(0);
  const Shape state = {op.input("x").dim(1), op.input("weight_hh").dim(1)};
  const auto initial = [&](std::string_view name) {
    if (op.find(name) == nullptr) return Var();
    return reshaped(take(r[op.input(name)], 1, second ? state[1] : 0, state[1]),
                    {1, state[0], state[1]});
  };
  Cell cell(op, r, second ? "_back" : "");
  Var h = initial("initial_h");
  Var c = initial("initial_c");
  const bool backward = second || op.text("direction") == "reverse";
  std::vector<Var> sequence;
  for (std::int64_t step = 0; step < steps; ++step) {
    cell.step(backward ? steps - 1 - step : step, h, c);
    sequence.push_back(h);
  }
  if (second) std::ranges::reverse(sequence);
  std::vector results = {op.flag("output_sequence") ? r.b.concat(sequence, 0) : h,
                         r.b.reshape(h, state)};
  if (c) results.push_back(r.b.reshape(c, state));
  return results;
}

bool unroll_recurrence(const Op& op, mil::Rewriter& r) {
  std::vector<Var> results = unroll_direction(op, r, false);
  if (op.text("direction") == "bidirectional") {
    const std::vector<Var> back = unroll_direction(op, r, true);
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i] = r.b.concat({results[i], back[i]}, -1);
    }
  }
  return r.replace(op, results);
}

}  // namespace

mil::FunctionPtr unroll(mil::FunctionPtr function) {
  const auto is_short = [](const Op& op) {
    if (op.kind == "while_loop") return true;
    return op.definition->family == "recurrent" && is_plain(op) &&
           op.input("x").dim(0) <= kMostSteps;
  };
  return rewrite_where(std::move(function), is_short, [](const Op& op, mil::Rewriter& r) {
    return op.kind == "while_loop" ? unroll_loop(op, r) : unroll_recurrence(op, r);
  });
}

}  // namespace milane::engine

// Native state does not compile on every chip, so the runtime carries it between runs instead.

#include <algorithm>
#include <set>
#include <span>

#include "base/fail.h"
#include "engine/lowering/passes.h"

namespace milane::engine {
namespace {

using mil::Op;
using mil::Value;

// A state maps to the tensor that it holds at this point of the function.
class StateThreader {
 public:
  explicit StateThreader(const mil::Function& function) : r_(function) {
    for (const Value* input : function.body.inputs) {
      mil::Type type = input->type;
      if (type.is_state()) {
        type.kind = mil::Type::Kind::tensor;
        states_.push_back(input);
      }
      r_.map(*input, r_.b.draft().parameter(input->name, std::move(type)));
    }
    initial_ = with_states({});
    apply(function.body);
  }

  mil::FunctionPtr finish(const mil::Function& function, std::vector<std::size_t>& written) {
    std::set<std::string> taken;
    NamedVars outputs;
    for (const Value* input : function.body.inputs) taken.insert(input->name);
    for (const Value* output : function.body.outputs) {
      taken.insert(output->name);
      outputs.emplace_back(output->name, r_[*output]);
    }
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const Var last = r_[*states_[i]];
      if (last == initial_[i]) continue;
      std::string name = states_[i]->name;
      while (!taken.insert(name).second) name += "_next";
      outputs.emplace_back(name, last);
      written.push_back(i);
    }
    return r_.b.draft().finish(outputs);
  }

 private:
  void apply(const mil::Block& block) {
    r_.apply(block, [this](const Op& op, mil::Rewriter&) { return visit(op); });
  }

  bool visit(const Op& op) {
    if (op.kind == "read_state") return r_.replace(op, r_[op.input("input")]);
    if (op.kind == "write_state") {
      r_.map(op.input("input"), r_[op.input("data")]);
      return true;
    }
    if (op.kind == "coreml_update_state") {
      r_.map(op.input("state"), r_[op.input("value")]);
      return r_.replace(op, r_[op.input("value")]);
    }
    return !op.blocks.empty() && mil::has_effect(op) && thread_through(op);
  }

  std::vector<Var> with_states(std::span<const Value* const> values) {
    std::vector<Var> all;
    for (const Value* value : values) all.push_back(r_[*value]);
    for (const Value* state : states_) all.push_back(r_[*state]);
    return all;
  }

  void set_states(const std::vector<Var>& ending_in_states) {
    const std::size_t first = ending_in_states.size() - states_.size();
    for (std::size_t i = 0; i < states_.size(); ++i)
      r_.map(*states_[i], ending_in_states[first + i]);
  }

  // A `cond` or `while_loop` that writes a state gives all states back as further results.
  bool thread_through(const Op& op) {
    mil::Draft& draft = r_.b.draft();
    const bool is_loop = op.kind == "while_loop";
    const std::vector<Var> before = with_states(op.inputs("loop_vars"));
    Op threaded = draft.make_op(
        op.kind,
        is_loop ? Operands{{"loop_vars", before}} : Operands{{"pred", r_[op.input("pred")]}},
        op.location);
    for (const mil::Block& block : op.blocks) {
      threaded.blocks.push_back(draft.block([&] {
        set_states(before);
        for (const Value* input : block.inputs) {
          r_.map(*input, draft.parameter(input->name, input->type));
        }
        for (const Value* state : is_loop ? states_ : std::vector<const Value*>()) {
          r_.map(*state, draft.parameter(state->name, r_[*state].value().type));
        }
        apply(block);
        if (!is_loop || &block != &op.blocks.front()) return with_states(block.outputs);
        if (std::ranges::any_of(block.ops, [](const Op* each) { return mil::has_effect(*each); })) {
          fail_at(op.location, "a loop that writes a state in its condition runs on 'cpu' only");
        }
        return std::vector{r_[*block.outputs.at(0)]};
      }));
    }
    std::vector<Var> results = draft.append(std::move(threaded));
    set_states(results);
    results.resize(op.results.size());
    return r_.replace(op, results);
  }

  mil::Rewriter r_;
  std::vector<const Value*> states_;
  std::vector<Var> initial_;
};

}  // namespace

mil::FunctionPtr states_as_ports(mil::FunctionPtr function, std::vector<std::size_t>& written) {
  const auto is_state = [](const Value* input) { return input->type.is_state(); };
  if (std::ranges::none_of(function->body.inputs, is_state)) return function;
  return StateThreader(*function).finish(*function, written);
}

}  // namespace milane::engine

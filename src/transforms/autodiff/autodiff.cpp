// The reverse walk. What each op contributes to it is in gradients/.

#include "transforms/autodiff/autodiff.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "milane/grad.h"
#include "transforms/autodiff/gradients/rule.h"

namespace milane::transforms {
namespace {

const mil::Value& float_port(const std::vector<const mil::Value*>& ports, const std::string& name,
                             std::string_view kind) {
  std::vector<std::string> names;
  for (const mil::Value* port : ports) {
    names.push_back(port->name);
    if (port->name != name) continue;
    if (port->type.is_tensor() && is_float(port->dtype())) return *port;
    fail("the {} '{}' is not a float tensor, and so has no gradient", kind, name);
  }
  fail("there is no {} '{}'{}", kind, name, suggestion(name, names));
}

/// Whether each value would change smoothly with `wrt`.
std::vector<bool> active_values(const mil::Function& function, const AutodiffOptions& options) {
  std::vector<bool> active(function.values.size());
  for (const std::string& name : options.wrt)
    active[float_port(function.body.inputs, name, "input or constant").id] = true;
  for (const mil::Op* op : function.body.ops) {
    bool reached = false;
    mil::for_each_operand(*op, [&](const mil::Value& v) { reached = reached || active[v.id]; });
    if (!reached || std::ranges::count(options.detached, op->kind) > 0) continue;
    for (const mil::Value* result : op->results) active[result->id] = is_float(result->dtype());
    // A gradient that would pass through a state must be refused, not lost.
    mil::for_each_operand(*op, [&](const mil::Value& value) {
      if (value.type.is_state() && mil::has_effect(*op)) active[value.id] = true;
    });
  }
  return active;
}

void walk_back(const mil::Op& op, Tape& tape) {
  const auto has_gradient = [&](const mil::Value* v) { return bool{tape.gradients[v->id]}; };
  if (std::ranges::none_of(op.results, has_gradient)) return;
  const auto rule = gradient_rules().find(op.kind);
  if (rule == gradient_rules().end()) {
    fail_at(op.location, fmt::format("{} has no gradient rule, and the loss depends on '{}'",
                                     op.kind, op.name()));
  }
  tape.forward.b.draft().origin = mil::Draft::Origin{op.location, op.kind + "_grad"};
  Backward backward(op, tape);
  rule->second(backward);
}

}  // namespace

mil::FunctionPtr differentiate(const mil::Function& function, const AutodiffOptions& options) {
  mil::Rewriter r(function);
  Tape tape{r, active_values(function, options), std::vector<Var>(function.values.size())};
  r.copy_inputs();
  r.apply(function.body, [](const mil::Op&, mil::Rewriter&) { return false; });

  for (const std::string& name : options.losses) {
    const mil::Value& loss = float_port(function.body.outputs, name, "output");
    const Var seed = options.seeded ? r.b.input(gradient_name(name), loss.dtype(), loss.shape())
                                    : r.b.constant(Tensor::full(loss.dtype(), loss.shape(), 1));
    if (tape.active[loss.id]) tape.add(loss, seed);
  }
  for (auto op = function.body.ops.rbegin(); op != function.body.ops.rend(); ++op)
    walk_back(**op, tape);

  NamedVars outputs;
  for (const mil::Value* output : function.body.outputs)
    outputs.emplace_back(output->name, r[*output]);
  for (const std::string& name : options.wrt) {
    const mil::Value& input = float_port(function.body.inputs, name, "input");
    outputs.emplace_back(gradient_name(name), tape.gradient(input));
  }
  return r.b.draft().finish(outputs);
}

std::vector<bool> dependents(const mil::Function& function,
                             FunctionRef<bool(const mil::Value&)> is_source) {
  std::vector<bool> reached(function.values.size());
  for (const mil::Value* input : function.body.inputs) reached[input->id] = is_source(*input);
  for (const mil::Op* op : function.body.ops) {
    bool any = false;
    mil::for_each_operand(*op, [&](const mil::Value& value) { any = any || reached[value.id]; });
    for (const mil::Value* result : op->results) reached[result->id] = any;
  }
  return reached;
}

}  // namespace milane::transforms

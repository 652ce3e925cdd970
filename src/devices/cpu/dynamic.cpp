#include "devices/cpu/dynamic.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/fail.h"
#include "devices/cpu/interpreted.h"
#include "devices/cpu/plan/constants.h"
#include "devices/cpu/planned.h"
#include "mil/definition.h"
#include "mil/rewrite.h"

namespace milane::devices {
namespace {

/// Runs single ops on the vector kernels, keeping each op's plan for as long as its shapes last.
class TunedOps {
 public:
  TunedOps(mil::FunctionPtr function, ThreadPool& pool, std::shared_ptr<runtime::Tally> tally)
      : function_(std::move(function)), pool_(pool), tally_(std::move(tally)) {}

  std::optional<kernels::Results> compute(const mil::Op& op, const kernels::Call& call) {
    const std::string_view family = op.definition->family;
    if (family != "linear" && family != "convolution" && family != "recurrent") return std::nullopt;
    std::vector<Tensor> inputs;
    std::vector<Shape> shapes;
    for (std::size_t i = 0; i < op.arguments.size(); ++i) {
      for (std::size_t j = 0; j < op.arguments[i].values.size(); ++j) {
        const mil::Value& value = *op.arguments[i].values[j];
        if (mil::is_weight(value)) continue;
        // A weight that is computed would be packed anew each time.
        if (op.definition->parameter(op.arguments[i].name)->is_constant) return std::nullopt;
        inputs.push_back(*call.op.arguments[i].values[j]->data());
        shapes.push_back(inputs.back().shape());
      }
    }
    Plan& plan = plans_[&op];
    if (!plan.executable || plan.shapes != shapes) {
      plan = {shapes, make_planned(alone(op, call), pool_, tally_)};
    }
    return plan.executable->run(inputs, {}, nullptr);
  }

 private:
  struct Plan {
    std::vector<Shape> shapes;
    std::unique_ptr<runtime::Executable> executable;
  };

  /// A function of `op` alone, for this call's shapes.
  mil::FunctionPtr alone(const mil::Op& op, const kernels::Call& call) const {
    Builder b(function_->opset);
    b.draft().origin = {op.location, op.name()};
    Operands operands;
    for (std::size_t i = 0; i < op.arguments.size(); ++i) {
      std::vector<Var> values;
      for (std::size_t j = 0; j < op.arguments[i].values.size(); ++j) {
        const Tensor& given = *call.op.arguments[i].values[j]->data();
        values.push_back(mil::is_weight(*op.arguments[i].values[j])
                             ? b.constant(given)
                             : b.input(fmt::format("x{}_{}", i, j), given.dtype(), given.shape()));
      }
      operands.emplace_back(op.arguments[i].name, std::move(values));
    }
    NamedVars outputs;
    for (const Var result : b.ops(op.kind, operands)) outputs.emplace_back(result.name(), result);
    return b.draft().finish(outputs);
  }

  mil::FunctionPtr function_;
  ThreadPool& pool_;
  std::shared_ptr<runtime::Tally> tally_;
  std::map<const mil::Op*, Plan> plans_;
};

/// Divides a function into the ops that can be planned from its inputs alone, and the rest.
class Division {
 public:
  explicit Division(const mil::Function& function)
      : function_(function), constants_(function), early_(function.values.size()) {
    for (const mil::Value* input : function.body.inputs)
      early_[input->id] = input->type.is_tensor();
    for (const mil::Op* op : function.body.ops) {
      bool early = can_plan(*op) && !constants_.computes(*op);
      mil::for_each_operand(*op, [&](const mil::Value& value) {
        early = early && (early_[value.id] || constants_.contains(value));
      });
      for (const mil::Value* result : op->results) early_[result->id] = early;
    }
    const mil::Uses uses(function);
    for (const mil::Op* op : function.body.ops) {
      for (const mil::Value* result : op->results) {
        const auto is_late = [&](const mil::Op* user) { return !is_early(*user); };
        if (is_early(*op) &&
            (uses.is_output(*result) || std::ranges::any_of(uses.users(*result), is_late))) {
          crossing_.push_back(result);
        }
      }
    }
  }

  std::size_t crossing() const { return crossing_.size(); }

  mil::FunctionPtr head() const {
    mil::Rewriter r(function_);
    for (const mil::Value* input : function_.body.inputs) {
      if (!input->type.is_state()) r.map(*input, r.b.draft().parameter(input->name, input->type));
    }
    r.apply(function_.body, [&](const mil::Op& op, mil::Rewriter&) {
      return !is_early(op) && !constants_.computes(op);
    });
    NamedVars outputs;
    for (const mil::Value* value : crossing_) outputs.emplace_back(value->name, r[*value]);
    return r.b.draft().finish(outputs);
  }

  mil::FunctionPtr tail() const {
    mil::Rewriter r(function_);
    r.copy_inputs();
    for (const mil::Value* value : crossing_) {
      r.map(*value, r.b.draft().parameter(value->name, value->type));
    }
    r.apply(function_.body, [&](const mil::Op& op, mil::Rewriter&) { return is_early(op); });
    return r.finish();
  }

 private:
  bool is_early(const mil::Op& op) const { return !op.results.empty() && early_[op.result().id]; }

  const mil::Function& function_;
  cpu::Constants constants_;
  std::vector<bool> early_;
  std::vector<const mil::Value*> crossing_;
};

}  // namespace

std::unique_ptr<runtime::Executable> make_dynamic(const mil::FunctionPtr& function,
                                                  ThreadPool& pool,
                                                  std::shared_ptr<runtime::Tally> tally) {
  const Division division(*function);
  const auto plannable = [](const mil::Value* input) { return can_plan(*input); };
  mil::FunctionPtr rest = function;
  Prelude prelude;
  if (division.crossing() > 0 && std::ranges::all_of(function->body.inputs, plannable)) {
    prelude = {make_planned(division.head(), pool, tally), division.crossing(),
               placement_on_cpu(*function)};
    rest = division.tail();
  }
  interpreter::Hooks hooks;
  hooks.compute = [tuned = std::make_shared<TunedOps>(rest, pool, tally)](
                      const mil::Op& op, const kernels::Call& call) {
    return tuned->compute(op, call);
  };
  return make_interpreted(rest, std::move(tally), std::move(hooks), std::move(prelude));
}

}  // namespace milane::devices

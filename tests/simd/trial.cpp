#include "trial.h"

#include <algorithm>
#include <cmath>

#include "interpreter/interpreter.h"
#include "kernels/simd/machine.h"
#include "support/programs.h"

namespace milane::testing {

Var Trial::input(Tensor value) {
  const std::string name = "in" + std::to_string(inputs_.size());
  const Var var = b.input(name, value.dtype(), value.shape());
  inputs_.emplace(name, std::move(value));
  return var;
}

Var Trial::weight(const Shape& shape, DType dtype) {
  const auto terms = static_cast<double>(element_count(shape)) / static_cast<double>(shape[0]);
  return b.constant(random.normal(dtype, shape, 1 / std::sqrt(terms)));
}

void Trial::output(Var value) {
  outputs_.emplace_back("out" + std::to_string(outputs_.size()), value);
}

void Trial::check(double tolerance) {
  const Program program = b.build(outputs_);
  const mil::FunctionPtr function = function_of(program);
  NamedTensors before;
  std::vector<Tensor> arguments;
  for (const mil::Value* value : function->body.inputs) {
    if (value->type.is_state()) before[value->name] = random.normal(value->dtype(), value->shape());
    arguments.push_back((value->type.is_state() ? before : inputs_).at(value->name).clone());
  }
  const std::vector<Tensor> expected = interpreter::Interpreter(*function).run(arguments);

  // The best target comes last, and so stays chosen.
  std::vector<std::string> targets = kernels::simd::targets();
  std::ranges::reverse(targets);
  for (const std::string& target : targets) {
    SCOPED_TRACE(target);
    kernels::simd::use_target(target);
    const Model model(program, {.device = "cpu", .threads = 2});
    const State state = model.make_state();
    for (const auto& [name, value] : before) state.write(name, value);
    std::vector<TraceEvent> trace;
    const NamedTensors results = model.predict(inputs_, state, &trace);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const std::string& name = outputs_[i].first;
      EXPECT_TRUE(is_close(results.at(name), expected[i], tolerance, tolerance)) << name;
    }
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const std::string& name = function->body.inputs[i]->name;
      if (!before.contains(name)) continue;
      EXPECT_TRUE(is_close(state.read(name), arguments[i], tolerance, tolerance)) << name;
    }
    steps_.clear();
    for (const TraceEvent& event : trace) steps_.push_back(event.kind);
  }
}

}  // namespace milane::testing

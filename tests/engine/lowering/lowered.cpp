#include "engine/lowering/lowered.h"

#include <algorithm>
#include <cmath>

#include "engine/rules/rules.h"
#include "interpreter/interpreter.h"
#include "mil/verify.h"
#include "milane/model.h"

namespace milane::testing {

NamedTensors normal_inputs(const Program& program, double deviation) {
  Random random(11);
  NamedTensors inputs;
  for (const Port& port : program.inputs()) {
    inputs[port.name] = random.normal(DType::fp16, port.shape, deviation).to(port.dtype);
  }
  return inputs;
}

::testing::AssertionResult passes_the_rules(const engine::Plan& plan, const engine::Chip& chip) {
  for (const engine::Segment& segment : plan.segments) {
    for (const Diagnostic& fault : mil::verify(*segment.function)) {
      return ::testing::AssertionFailure() << fault.text();
    }
    if (!segment.on_engine) continue;
    for (const engine::Finding& finding : engine::find_faults(*segment.function, chip)) {
      const bool doubted =
          finding.level == Level::warning && finding.rule->effect == engine::Effect::refusal;
      if (finding.level == Level::error || doubted || finding.rule->id == "io-order" ||
          finding.rule->id == "io-fp32") {
        return ::testing::AssertionFailure() << finding.diagnostic().text();
      }
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult agree(const NamedTensors& actual, const NamedTensors& expected,
                                 double tolerance) {
  for (const auto& [name, tensor] : expected) {
    const double scale = std::max(engine::Range::of(tensor).magnitude(), 1.0);
    if (actual.at(name).dtype() != tensor.dtype()) {
      return ::testing::AssertionFailure() << name << " has another type";
    }
    if (auto close = is_close(actual.at(name), tensor, tolerance * scale, 0); !close) {
      return close << " in " << name;
    }
  }
  return ::testing::AssertionSuccess();
}

NamedTensors run_reference(const Program& program, const NamedTensors& inputs) {
  return interpreter::run(*function_of(program), inputs);
}

NamedTensors run_reference(const engine::Plan& plan, const NamedTensors& inputs) {
  return interpreter::run(*engine::join_segments(plan), inputs);
}

Program LoweringTest::build(const std::vector<Var>& outputs) {
  NamedVars named;
  for (const Var output : outputs) named.emplace_back("y" + std::to_string(named.size()), output);
  return b.build(named);
}

void LoweringTest::expect_on_engine(const Program& program, const std::string& chip,
                                    double tolerance, const NamedTensors& inputs) {
  SCOPED_TRACE(chip);
  const engine::Chip& target = engine::find_chip(chip);
  EXPECT_TRUE(passes_the_rules(engine::lower(*function_of(program), target), target));
  const NamedTensors given = inputs.empty() ? normal_inputs(program) : inputs;
  const Model model(program, {.device = "sim:" + chip, .threads = 1, .strict = true});
  EXPECT_TRUE(agree(model.predict(given), run_reference(program, given), tolerance));
}

}  // namespace milane::testing

// One program of `probe ops`, in the child. The first answer is what the table expects, so that
// the parent has it even if the driver then crashes; the second is what happened.

#include <algorithm>
#include <memory>
#include <span>

#include "base/fail.h"
#include "base/text.h"
#include "devices/open.h"
#include "engine/rules/rules.h"
#include "formats/read.h"
#include "interpreter/interpreter.h"
#include "lab/compare/difference.h"
#include "lab/probe/steps.h"
#include "lab/samples/samples.h"
#include "mil/definition.h"

namespace milane::lab {
namespace {

/// What the table says of a program.
struct Forecast {
  std::string verdict = "runs";
  std::string rule;
  mil::FunctionPtr function;  ///< Null unless it is valid.
};

Forecast forecast_for(const devices::ProgramSource& source, const engine::Chip& chip) {
  const formats::Reading reading =
      formats::read_mil_text({"model.mil", source.text}, source.weights);
  for (const Diagnostic& fault : reading.diagnostics) {
    if (fault.level == Level::error) return {"refused", fault.rule};
  }
  Forecast forecast{.function = reading.module->function()};
  const auto raise_to = [&](const char* verdict, const engine::Finding& finding) {
    const Words order{"runs", "unsettled", "wrong", "refused"};
    if (std::ranges::find(order, verdict) <= std::ranges::find(order, forecast.verdict)) return;
    forecast.verdict = verdict;
    forecast.rule = finding.rule->id;
  };
  for (const engine::Finding& finding : engine::find_faults(*forecast.function, chip)) {
    const engine::Effect effect = finding.rule->effect;
    if (effect <= engine::Effect::refusal)
      raise_to(finding.refuses() ? "refused" : "unsettled", finding);
    if (effect == engine::Effect::silent && finding.level == Level::error)
      raise_to("wrong", finding);
  }
  return forecast;
}

// Such a program is only compiled: no route binds state or flexible ports, and chance has no
// right answer.
bool has_one_answer(const mil::Function& function) {
  const auto is_plain = [](const mil::Value* port) {
    return !port->type.is_state() && is_static(port->shape()) && element_count(port->shape()) > 0;
  };
  const auto is_random = [](const mil::Op* op) { return op->definition->family == "random"; };
  return std::ranges::all_of(function.body.inputs, is_plain) &&
         std::ranges::all_of(function.body.outputs, is_plain) &&
         std::ranges::none_of(function.body.ops, is_random);
}

Tensor evaluate_once(devices::Driver& driver, devices::LoadedProgram& program,
                     const NamedTensors& inputs) {
  std::vector<Buffer> arguments;
  for (const devices::DriverPort& port : program.inputs()) {
    if (!inputs.contains(port.name)) fail_device("it has an unknown input '{}'", port.name);
    arguments.push_back(driver.allocate(port.layout));
    arguments.back().write(inputs.at(port.name).reshaped(port.layout.shape));
  }
  if (program.outputs().size() != 1) fail_device("it has {} outputs", program.outputs().size());
  const Buffer output = driver.allocate(program.outputs()[0].layout);
  program.bind(arguments, std::span(&output, 1))->run();
  return output.read();
}

// JSON has no infinity, so a non-finite element on one side counts as this.
constexpr double kWorstError = 1e9;

double error_between(const Tensor& actual, const Tensor& reference) {
  if (actual.size() != reference.size()) return kWorstError;
  return std::min(difference_of(actual, reference).relative_error, kWorstError);
}

Json run_sample(devices::Driver& driver, const devices::ProgramSource& source,
                const Forecast& forecast, const engine::Chip& chip) {
  const std::unique_ptr<devices::LoadedProgram> program = driver.load(source);
  if (forecast.function == nullptr || !has_one_answer(*forecast.function))
    return {{"outcome", "compiles"}};
  NamedTensors inputs;
  Random random(2);
  for (const mil::Value* port : forecast.function->body.inputs)
    inputs[port->name] = random.uniform(port->dtype(), port->shape(), -2, 2);
  const Tensor actual = evaluate_once(driver, *program, inputs);

  Json result = {{"outcome", "runs"}};
  if (forecast.verdict != "runs") {
    const Tensor right = interpreter::run(*forecast.function, inputs).begin()->second;
    result["against_reference"] = error_between(actual, right);
  }
  if (forecast.verdict != "refused") {
    const std::shared_ptr<devices::Driver> sim = devices::open_driver("sim:" + chip.name);
    result["against_sim"] = error_between(actual, evaluate_once(*sim, *sim->load(source), inputs));
  }
  return result;
}

std::string first_line_of(const Error& error) {
  return error.diagnostics().empty() ? split(trim(error.what()), '\n').at(0)
                                     : error.diagnostics()[0].message;
}

}  // namespace

void sample_step(const Words& arguments, Answer answer) {
  const std::vector<Sample> samples = all_samples();
  const auto sample = std::ranges::find(samples, arguments[0], &Sample::name);
  if (sample == samples.end()) fail("there is no sample '{}'", arguments[0]);
  const engine::Chip& chip = engine::find_chip(arguments[2]);
  devices::ProgramSource source;
  try {
    source = sample->source();
  } catch (const Error& error) {
    return answer({{"skipped", first_line_of(error)}});
  }
  const Forecast forecast = forecast_for(source, chip);
  answer({{"expected", forecast.verdict}, {"rule", forecast.rule}});

  const std::shared_ptr<devices::Driver> driver = devices::open_driver(arguments[1]);
  try {
    answer(run_sample(*driver, source, forecast, chip));
  } catch (const Error& error) {
    answer({{"outcome", error.kind() == ErrorKind::refused ? "refused" : "fails"},
            {"detail", first_line_of(error)}});
  }
}

}  // namespace milane::lab

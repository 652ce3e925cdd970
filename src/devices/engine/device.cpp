#include "devices/engine/device.h"

#include "base/fail.h"
#include "devices/engine/executable.h"
#include "devices/engine/plan_cache.h"
#include "engine/lowering/lower.h"
#include "engine/rules/rules.h"
#include "mil/flops.h"

namespace milane::devices {
namespace {

// The function itself, as the only segment.
engine::Plan plan_as_given(mil::FunctionPtr function, const engine::Chip& chip) {
  if (!mil::state_ports(*function).empty()) {
    throw Error(ErrorKind::refused,
                "a program with state cannot go to the driver as it is, since no route binds state "
                "on every chip; without --as-is, each state becomes an input and an output");
  }
  engine::Plan plan{chip.name, mil::input_ports(*function), mil::output_ports(*function)};
  plan.placement = {1, {{true, std::ssize(function->body.ops), mil::flops(*function)}}};
  engine::Segment segment{true, std::move(function)};
  for (const Port& port : plan.inputs) segment.inputs.push_back(port.name);
  for (const Port& port : plan.outputs) segment.outputs.push_back(port.name);
  plan.output_tensors = segment.outputs;
  plan.segments.push_back(std::move(segment));
  return plan;
}

// The driver saw our print of the program. The user wants the lines of their own file.
void refuse_at_source(const mil::Function& function, const engine::Chip& chip) {
  std::vector<Diagnostic> refusals;
  for (const engine::Finding& finding : engine::find_faults(function, chip)) {
    if (finding.refuses()) refusals.push_back(finding.diagnostic());
  }
  if (!refusals.empty()) throw Error(ErrorKind::refused, std::move(refusals));
}

// The emulator would spend longer on writing a large program than on lowering it again.
bool is_worth_keeping(const mil::Function& function, const Driver& driver) {
  constexpr std::size_t kLargestEmulated = std::size_t{32} << 20;
  std::size_t bytes = 0;
  for (const auto& value : function.values)
    bytes += value->data() != nullptr ? value->data()->bytes().size() : 0;
  return bytes <= kLargestEmulated || !driver.name().starts_with("sim");
}

class EngineDevice final : public runtime::Device {
 public:
  explicit EngineDevice(std::shared_ptr<Driver> driver)
      : driver_(std::move(driver)), chip_(engine::find_chip(driver_->chip())) {}

  std::string name() const override { return driver_->name(); }

  std::unique_ptr<runtime::Executable> compile(mil::FunctionPtr function,
                                               const ModelOptions& options,
                                               std::shared_ptr<runtime::Tally> tally) override {
    if (!options.as_is) return load_lowered(*function, options, std::move(tally));
    try {
      return load_plan(plan_as_given(function, chip_), driver_, options, std::move(tally));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::refused) refuse_at_source(*function, chip_);
      throw;
    }
  }

 private:
  std::unique_ptr<runtime::Executable> load_lowered(const mil::Function& function,
                                                    const ModelOptions& options,
                                                    std::shared_ptr<runtime::Tally> tally) {
    const bool keeps = options.cache && is_worth_keeping(function, *driver_);
    const std::string key = keeps ? plan_key(function, chip_.name) : "";
    if (const auto kept = keeps ? find_plan(key) : std::nullopt) {
      return load_plan(*kept, driver_, options, std::move(tally));
    }
    const engine::Plan plan = engine::lower(function, chip_);
    auto executable = load_plan(plan, driver_, options, std::move(tally));
    // Only now, so that a refusal always points into the user's source and not into the cache.
    if (keeps) store_plan(key, plan);
    return executable;
  }

  std::shared_ptr<Driver> driver_;
  const engine::Chip& chip_;
};

}  // namespace

std::shared_ptr<runtime::Device> make_engine_device(std::shared_ptr<Driver> driver) {
  return std::make_shared<EngineDevice>(std::move(driver));
}

runtime::Recipe recipe_for_plan(engine::Plan plan, std::shared_ptr<Driver> driver,
                                const ModelOptions& options) {
  const engine::Chip& chip = engine::find_chip(driver->chip());
  // Another architecture has other silent faults, which the plan does nothing to avoid.
  if (engine::find_chip(plan.chip).generation != chip.generation) {
    fail("the folder was compiled for {}, and {} is an {}; compile the model with --target {}",
         plan.chip, driver->name(), chip.title(), chip.name);
  }
  if (!options.function.empty() && options.function != "main") {
    fail("a compiled folder has one function; choose it with `milane compile --function`");
  }
  runtime::Recipe recipe{driver->name(), plan.inputs, plan.outputs, plan.states, options.shapes};
  recipe.compile = [plan = std::move(plan), driver = std::move(driver), options](
                       const NamedShapes&, std::shared_ptr<runtime::Tally> tally) {
    return load_plan(plan, driver, options, std::move(tally));
  };
  return recipe;
}

}  // namespace milane::devices

// Where a device's name becomes a device, and a program a model.

#include "devices/open.h"

#include "base/fail.h"
#include "base/text.h"
#include "devices/ane/ane.h"
#include "devices/ane/route.h"
#include "devices/cpu/cpu.h"
#include "devices/engine/device.h"
#include "devices/sim/sim.h"
#include "engine/chip.h"
#include "engine/compiled_folder.h"
#include "mil/definition.h"
#include "runtime/session.h"

namespace milane {
namespace {

// Whether the author chose fp16, so that the engine takes no precision away: every product is in
// fp16, and so are most other ops. A converter leaves a few in fp32, and casts at the ports.
bool is_fp16_program(const mil::Function& function) {
  std::int64_t balance = 0;
  bool has_wide_product = false;
  mil::for_each_op(function.body, [&](const mil::Op& op) {
    if (op.results.empty() || op.kind == "cast" || !is_float(op.result().dtype())) return;
    const bool is_half = op.result().dtype() == DType::fp16;
    const std::string_view family = op.definition->family;
    balance += is_half ? 1 : -1;
    has_wide_product |=
        !is_half && (family == "linear" || family == "convolution" || family == "recurrent");
  });
  return balance > 0 && !has_wide_product;
}

// Null for `cpu`.
std::shared_ptr<devices::Driver> driver_for(const ModelOptions& options,
                                            FunctionRef<bool()> suits_engine) {
  const std::string name = lowercase(options.device);
  if (name == "auto") return suits_engine() ? devices::ane::open_if_working() : nullptr;
  return name == "cpu" ? nullptr : devices::open_driver(name, options.threads);
}

std::shared_ptr<runtime::Device> open_device(const Program& program, const ModelOptions& options) {
  std::shared_ptr<devices::Driver> driver = driver_for(
      options, [&] { return is_fp16_program(*program.module().function(options.function)); });
  return driver ? devices::make_engine_device(std::move(driver)) : devices::make_cpu_device();
}

}  // namespace

std::shared_ptr<devices::Driver> devices::open_driver(std::string_view device, int threads) {
  if (device.starts_with("sim:")) return make_sim_driver(device.substr(4), threads);
  if (device == "ane") return ane::open();
  for (const std::string_view route : ane::kRoutes) {
    if (device.starts_with("ane:") && device.substr(4) == route) return ane::open(route);
  }
  fail(
      "there is no device '{}'; there are auto, cpu, sim:m1 to sim:m6, ane, ane:in-memory, "
      "ane:client and ane:e5rt",
      device);
}

Model::Model(const Program& program, const ModelOptions& options)
    : session_(std::make_shared<runtime::Session>(
          runtime::recipe_for(program, open_device(program, options), options))) {}

Model Model::load(const std::filesystem::path& path, const ModelOptions& options) {
  if (!engine::is_compiled_folder(path)) return Model(Program::load(path), options);
  engine::Plan plan = engine::read_compiled_folder(path);
  std::shared_ptr<devices::Driver> driver = driver_for(options, [] { return true; });
  // `auto` runs a folder that was compiled for another chip, too.
  if (driver && lowercase(options.device) == "auto" &&
      engine::find_chip(driver->chip()).generation != engine::find_chip(plan.chip).generation) {
    driver = nullptr;
  }
  if (!driver) {
    ModelOptions on_cpu = options;
    on_cpu.device = "cpu";
    return Model(mil::make_program(engine::join_segments(plan)), on_cpu);
  }
  return Model(std::make_shared<runtime::Session>(
      devices::recipe_for_plan(std::move(plan), std::move(driver), options)));
}

}  // namespace milane

// Where a device's name becomes a device, and a program a model.

#include "devices/open.h"

#include "base/fail.h"
#include "base/text.h"
#include "devices/cpu/cpu.h"
#include "devices/engine/device.h"
#include "devices/sim/sim.h"
#include "engine/compiled_folder.h"
#include "runtime/session.h"

namespace milane {
namespace {

// Null for `cpu`.
std::shared_ptr<devices::Driver> driver_for(const ModelOptions& options) {
  const std::string name = lowercase(options.device);
  return name == "cpu" || name == "auto" ? nullptr : devices::open_driver(name, options.threads);
}

std::shared_ptr<runtime::Device> open_device(const ModelOptions& options) {
  std::shared_ptr<devices::Driver> driver = driver_for(options);
  return driver ? devices::make_engine_device(std::move(driver)) : devices::make_cpu_device();
}

}  // namespace

std::shared_ptr<devices::Driver> devices::open_driver(std::string_view device, int threads) {
  if (device.starts_with("sim:")) return make_sim_driver(device.substr(4), threads);
  if (device == "ane" || device.starts_with("ane:")) {
    fail_device("this machine has no Neural Engine; emulate one with --device sim:m4");
  }
  fail(
      "there is no device '{}'; there are auto, cpu, sim:m1 to sim:m6, ane, ane:in-memory, "
      "ane:client and ane:e5rt",
      device);
}

Model::Model(const Program& program, const ModelOptions& options)
    : session_(std::make_shared<runtime::Session>(
          runtime::recipe_for(program, open_device(options), options))) {}

Model Model::load(const std::filesystem::path& path, const ModelOptions& options) {
  if (!engine::is_compiled_folder(path)) return Model(Program::load(path), options);
  std::shared_ptr<devices::Driver> driver = driver_for(options);
  if (!driver) return Model(engine::load_program(path), options);
  return Model(std::make_shared<runtime::Session>(
      devices::recipe_for_plan(engine::read_compiled_folder(path), std::move(driver), options)));
}

}  // namespace milane

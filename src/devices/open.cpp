// Where a device's name becomes a device, and a program a model.

#include "devices/open.h"

#include "base/fail.h"
#include "base/text.h"
#include "devices/cpu/cpu.h"
#include "devices/engine/device.h"
#include "devices/sim/sim.h"
#include "runtime/session.h"

namespace milane {
namespace {

std::shared_ptr<runtime::Device> open_device(const ModelOptions& options) {
  const std::string name = lowercase(options.device);
  if (name == "cpu" || name == "auto") return devices::make_cpu_device();
  return devices::make_engine_device(devices::open_driver(name, options.threads));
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
  return Model(Program::load(path), options);
}

}  // namespace milane

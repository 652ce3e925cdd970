// Where a device's name becomes a device, and a program a model.

#include <memory>

#include "base/fail.h"
#include "devices/cpu/cpu.h"
#include "runtime/session.h"

namespace milane {

Model::Model(const Program& program, const ModelOptions& options)
    : session_(std::make_shared<runtime::Session>(
          runtime::recipe_for(program, devices::make_cpu_device(), options))) {}

Model Model::load(const std::filesystem::path& path, const ModelOptions& options) {
  return Model(Program::load(path), options);
}

}  // namespace milane

#pragma once

#include <memory>

#include "devices/engine/driver.h"
#include "engine/plan.h"
#include "runtime/device.h"

namespace milane::devices {

/// Loads each segment of `plan`: on the engine through `driver`, or on `cpu`.
std::unique_ptr<runtime::Executable> load_plan(const engine::Plan& plan,
                                               std::shared_ptr<Driver> driver,
                                               const ModelOptions& options,
                                               std::shared_ptr<runtime::Tally> tally);

}  // namespace milane::devices

#pragma once

#include <memory>

#include "devices/engine/driver.h"
#include "engine/plan.h"
#include "runtime/device.h"
#include "runtime/session.h"

namespace milane::devices {

/// `sim` or `ane`, according to the driver: lowers a function for its chip, and loads the plan.
std::shared_ptr<runtime::Device> make_engine_device(std::shared_ptr<Driver> driver);

/// For a plan that was lowered earlier. Throws if that was for a chip of another architecture.
runtime::Recipe recipe_for_plan(engine::Plan plan, std::shared_ptr<Driver> driver,
                                const ModelOptions& options);

}  // namespace milane::devices

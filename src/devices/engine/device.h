#pragma once

#include <memory>

#include "devices/engine/driver.h"
#include "runtime/device.h"

namespace milane::devices {

/// `sim` or `ane`, according to the driver: lowers a function for its chip, and loads the plan.
std::shared_ptr<runtime::Device> make_engine_device(std::shared_ptr<Driver> driver);

}  // namespace milane::devices

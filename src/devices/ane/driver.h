#pragma once

#include <memory>
#include <string_view>

#include "devices/engine/driver.h"

namespace milane::devices::ane {

/// The driver of one of `kRoutes`, untested. It takes any number of programs: those that were used
/// least recently are unloaded, and come back when they next run.
std::shared_ptr<Driver> make_driver(std::string_view route);

}  // namespace milane::devices::ane

#pragma once

#include <memory>
#include <string_view>

#include "devices/engine/driver.h"

namespace milane::devices {

/// The driver of "sim:m4", "ane" or "ane:client". Throws `ErrorKind::device` where there is no
/// engine, and `ErrorKind::invalid` for any other name.
std::shared_ptr<Driver> open_driver(std::string_view device, int threads = 0);

}  // namespace milane::devices

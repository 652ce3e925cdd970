#pragma once

#include <memory>
#include <string_view>

#include "devices/engine/driver.h"

namespace milane::devices {

/// The emulator of `chip`, such as "m4", computing on `threads` threads (0 for one a core).
/// Throws, listing the targets, for an unknown chip.
std::unique_ptr<Driver> make_sim_driver(std::string_view chip, int threads = 0);

}  // namespace milane::devices

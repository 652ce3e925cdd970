#pragma once

#include "engine/chip.h"
#include "engine/lowering/schedule.h"

namespace milane::engine {

/// A schedule in which each op has a home, but no stage or group yet.
Schedule choose_homes(const mil::Function& function, const Chip& chip);

}  // namespace milane::engine

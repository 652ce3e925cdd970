#pragma once

// Lowered programs, kept between processes. An entry is a folder `programs/KEY` with a compiled
// folder `plan`, and an `entry.json` that has its digest. It appears whole, by a rename, so
// processes share the cache with no lock. Any fault of the cache is a miss, never a failure.

#include <filesystem>
#include <optional>
#include <string>

#include "engine/plan.h"

namespace milane::devices {

/// From the function's content, the chip and this build of milane.
std::string plan_key(const mil::Function& function, std::string_view chip);

/// Nothing if the entry is absent, damaged or of a newer format.
std::optional<engine::Plan> find_plan(const std::string& key);

/// Drops the least recently used entries if the cache is then too large.
void store_plan(const std::string& key, const engine::Plan& plan);

}  // namespace milane::devices

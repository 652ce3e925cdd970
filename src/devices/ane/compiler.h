#pragma once

#include <memory>
#include <string_view>

#include "devices/ane/route.h"

namespace milane::devices::ane {

/// Loads a program through `route`, whose name is `name`, and compiles it only if the system has no
/// copy. Keeps the process under the limit on compiles, and waits after one that failed. One thread
/// at a time may call it.
std::unique_ptr<LoadedProgram> load_within_budget(Route& route, std::string_view name,
                                                  const ProgramSource& source);

}  // namespace milane::devices::ane

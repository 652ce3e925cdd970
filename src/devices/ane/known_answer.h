#pragma once

#include <string_view>

namespace milane::devices::ane {

/// Runs a small program through the route's driver, in this process, and throws unless every
/// element of its outputs is right.
void run_known_answer(std::string_view route);

}  // namespace milane::devices::ane

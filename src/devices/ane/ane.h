#pragma once

// Choosing a driver for the real engine.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "devices/engine/driver.h"

namespace milane::devices::ane {

/// Why this machine cannot have a working engine, if that is plain without trying a driver.
std::optional<std::string> why_no_engine();

/// Runs the route's known-answer test anew, in a child process if there is a helper, and gives the
/// reason if it fails. A pass is remembered for this OS build and these frameworks.
std::optional<std::string> test_route(std::string_view route);

/// The driver of `route`, or for an empty name the first that works, once it has passed its test.
/// Throws `ErrorKind::device`, with each driver's reason, if none has.
std::shared_ptr<Driver> open(std::string_view route = {});

/// What `open` gives, or null. For `auto`, which may be asked often: it tries again only after a
/// minute.
std::shared_ptr<Driver> open_if_working();

}  // namespace milane::devices::ane

#pragma once

#include "base/json.h"
#include "milane/train.h"

namespace milane::training {

/// Throws, naming the flag, for a value that makes no sense.
void check_settings(const TrainOptions& options);

/// The options that a run remembers, by their flags' names. Paths are made absolute.
Json settings_of(const TrainOptions& options);
/// The reverse. Throws, naming `what`, for a value of the wrong type.
TrainOptions options_from(const Json& settings, std::string_view what);

}  // namespace milane::training

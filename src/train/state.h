#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "milane/optimizer.h"

namespace milane::training {

/// All that a run needs to carry on exactly. On disk it is one safetensors file.
struct TrainingState {
  std::string fingerprint;  ///< Of the model that the run started from.
  NamedTensors weights;     ///< Those that are trained.
  OptimizerState optimizer;
  Tensor scales;  ///< int32, a row for each rank.
};

/// Whole or not at all.
void write_state(const std::filesystem::path& path, const TrainingState& state);

/// `file` is a uint8 tensor, of which the results are views. Throws for a newer format, and for
/// contents that are not those that were written.
TrainingState parse_state(const Tensor& file, std::string_view what);

}  // namespace milane::training

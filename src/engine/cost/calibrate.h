#pragma once

#include <string_view>
#include <vector>

#include "engine/cost/cost.h"
#include "engine/cost/workload.h"

namespace milane::engine {

struct Calibration {
  CostParameters parameters;
  int timings = 0;          ///< Those that were used: all of the chip's generation.
  int own_timings = 0;      ///< Those of the very chip.
  double median_error = 0;  ///< Relative, on the timings that were used.
};

using ParametersOf = CostParameters (*)(const Chip&);

/// Fits the parameters of `chip` to the timings of its generation. What they say nothing of stays
/// as `prior` has it. Errors name `what`.
Calibration calibrate(const Chip& chip, const std::vector<Timing>& timings, ParametersOf prior,
                      std::string_view what);

/// What the model says that a timing of this workload would be.
double estimate_timing(const Workload& workload, const Chip& chip,
                       const CostParameters& parameters);

}  // namespace milane::engine

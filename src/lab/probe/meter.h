#pragma once

#include "lab/probe/steps.h"

namespace milane::lab {

/// IOReport's counters for the engine, and the energy of the CPU, the GPU and the memory. They are
/// read in a child. Throws `ErrorKind::device` if that fails, crashes or hangs.
class Meter {
 public:
  explicit Meter(double time_limit);

  /// Since the last reading, or since the start.
  PowerSample read();

 private:
  Json next_answer();

  Step step_;
};

/// The energy of the counters whose names hold `part`, such as "ANE".
double joules_of(const PowerSample& sample, std::string_view part);

Json to_json(const PowerSample& sample);

}  // namespace milane::lab

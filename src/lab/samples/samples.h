#pragma once

// A small program for each op and each rule: what `milane probe ops` puts to a chip, and what the
// rules themselves are tested on.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "devices/engine/driver.h"
#include "lab/samples/sketch.h"

namespace milane::lab {

struct OpSample {
  std::string_view kinds;  ///< Between spaces.
  Var (*make)(Sketch& b, std::string_view kind);
};

struct RuleSample {
  std::string_view rule;
  std::string_view chip;  ///< One where the rule holds, at this `level`.
  Level level;
  /// Breaks the rule if `bad`, and otherwise only just keeps it.
  Var (*make)(Sketch& b, bool bad);
};

/// For a rule of the text or the weight files, which the builder and the printer cannot break.
struct FlawSample {
  std::string_view rule;
  Var (*make)(Sketch& b);
  void (*spoil)(devices::ProgramSource& source);
};

std::span<const OpSample> op_samples();
std::span<const RuleSample> rule_samples();
std::span<const FlawSample> flaw_samples();

/// Any of those, as a driver takes it.
struct Sample {
  std::string name;  ///< The op or the rule, up to the first '/'.
  /// Throws where there is no such program, with the reason.
  std::function<devices::ProgramSource()> source;
};

/// At least one for every op of the newest opset, and for every rule.
std::vector<Sample> all_samples();

}  // namespace milane::lab

#pragma once

// What each route to the engine makes of a function and its findings.

#include <optional>
#include <string>
#include <vector>

#include "engine/plan.h"
#include "engine/rules/rules.h"
#include "milane/check.h"

namespace milane::lab {

/// The verdict for one chip. Each group is a single diagnostic.
struct Judgement {
  std::vector<CheckResult::Group> findings;
  std::optional<Placement> placement;
  std::string why_not_placed;
};

/// Judges the function as given, and places it as `compile` does.
Judgement judge_direct(const mil::Function& function, const engine::Chip& chip,
                       engine::Ranges& ranges, const NamedShapes& shapes);

/// Judges the engine segments of a program that is already lowered.
Judgement judge_plan(const engine::Plan& plan, const engine::Chip& chip);

/// Core ML converts ports, and runs elsewhere what the engine would refuse.
Judgement judge_core_ml(const mil::Function& function, const engine::Chip& chip,
                        engine::Ranges& ranges);

/// Judges the ops of an invalid function that none of `faults` names, and places nothing.
Judgement judge_sound_part(const mil::Function& function, const std::vector<Diagnostic>& faults,
                           const engine::Chip& chip, bool through_core_ml);

}  // namespace milane::lab

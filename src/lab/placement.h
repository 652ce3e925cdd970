#pragma once

// How `check` and `compile` show where a program's ops run.

#include <string>
#include <vector>

#include "base/json.h"
#include "milane/model.h"

namespace milane::lab {

/// "a, b, c and 4 more".
std::string first_few(std::vector<std::string> names);
/// "y (line 7)".
std::string op_and_line(const std::string& op, const Location& location);

/// "99.9% of the FLOPs on the engine, in 2 segments".
std::string placement_summary(const Placement& placement);
/// A line for each segment, then one for each reason that ops are on the CPU.
std::string placement_details(const Placement& placement);
Json placement_json(const Placement& placement, bool is_prediction = false);

}  // namespace milane::lab

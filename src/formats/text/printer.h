#pragma once

#include <string>
#include <string_view>

#include "formats/spelling.h"
#include "mil/ir.h"

namespace milane::formats {

/// In quotes, with escapes.
std::string spell_string(std::string_view text);
/// As a hex float, which is exact.
std::string spell_real(double value);

std::string print_mil(const mil::Module& module, WeightPlacer& weights);

}  // namespace milane::formats

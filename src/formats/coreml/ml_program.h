#pragma once

// An .mlmodel that holds an ML Program.

#include <string>
#include <string_view>

#include "formats/findings.h"
#include "formats/spelling.h"
#include "formats/weight_source.h"
#include "mil/ir.h"

namespace milane::formats {

/// Throws for a damaged file, and names any other kind of model. `path` is for locations.
mil::Module decode_model(std::string_view bytes, const std::string& path, WeightSource& weights,
                         Findings& findings);

/// Throws unless `kind`, a field of the `Model` message, is that of an ML Program.
void refuse_other_models(std::uint32_t kind);

std::string encode_model(const mil::Module& module, WeightPlacer& weights);

}  // namespace milane::formats

#pragma once

#include "formats/description.h"
#include "formats/findings.h"
#include "formats/weight_source.h"

namespace milane::formats {

/// Throws for a syntax error; any fault that it can step over goes to `findings`.
ParsedModule parse_mil(SourceFile source, WeightSource& weights, Findings& findings);

}  // namespace milane::formats

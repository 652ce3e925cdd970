#pragma once

#include <cstdint>

#include "engine/chip.h"
#include "engine/plan.h"
#include "mil/ir.h"
#include "transforms/quantize.h"

namespace milane::engine {

struct LowerOptions {
  /// For flexible inputs; those left out take their default shape.
  NamedShapes shapes;
  transforms::Quantization quantization = transforms::Quantization::none;
};

/// Rewrites a valid function into forms that `chip` is known to compile and compute rightly, and
/// leaves the rest to CPU segments. One that is legal already keeps its ops. Needs no weight data.
Plan lower(const mil::Function& function, const Chip& chip, const LowerOptions& options = {});

}  // namespace milane::engine

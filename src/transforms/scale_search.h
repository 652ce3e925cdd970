#pragma once

// The choice of a scale for one run of weights. Rounding to the nearest of evenly spaced levels
// from the least to the greatest weight is the first candidate, and rarely the best.

#include <cstdint>
#include <span>

#include "milane/tensor.h"

namespace milane::transforms {

/// A weight is `scale * (code - offset)`.
struct Grid {
  float scale = 0;
  float offset = 0;
};

/// Codes from -127 to 127, with no offset. The scale is exact in `dtype`.
Grid fit_int8(std::span<const float> weights, DType dtype, std::span<std::int8_t> codes);

/// Codes from 0 to 15. The scale and the offset are exact in `dtype`.
Grid fit_uint4(std::span<const float> weights, DType dtype, std::span<std::int8_t> codes);

}  // namespace milane::transforms

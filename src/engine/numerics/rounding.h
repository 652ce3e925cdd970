#pragma once

// How the engine reads and rounds one number. It has no NaN and no negative zero, and its ties go
// away from zero.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/numbers.h"

namespace milane::engine::numerics {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A NaN is read as +inf.
inline float read(Half half) {
  return (half.bits & 0x7FFFU) > 0x7C00U ? kInfinity : to_float(half);
}

/// To the 11 bits of fp16 but with a wide exponent, as a value is held between two stages.
inline float round_wide(float value) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & ~0x1FFFU);
}

inline float round_wide(double value) {
  constexpr std::uint64_t kHalfStep = std::uint64_t{1} << 41;
  const std::uint64_t bits = std::bit_cast<std::uint64_t>(value) + kHalfStep;
  return static_cast<float>(std::bit_cast<double>(bits & ~(2 * kHalfStep - 1)));
}

/// To fp16, in one step. What would be a NaN is +0.
inline Half round_once(double value) {
  const double magnitude = std::abs(value);
  if (!(magnitude >= 0x1p-25)) return {};
  if (magnitude >= 0x1p-14) return to_half(round_wide(value));
  return to_half(static_cast<float>(std::round(value * 0x1p24) * 0x1p-24));
}

/// To fp16 as an elementwise result is: to 11 bits, and then again if it is subnormal.
inline Half round_result(double value) { return round_once(round_wide(value)); }

}  // namespace milane::engine::numerics

#pragma once

// The engine's multiply-accumulate, plainly. The vector kernel is tested against it, and falls
// back on it to find where a sum overflowed.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "engine/numerics/rounding.h"

namespace milane::engine::numerics {

/// A 32-bit register with 16 fraction bits. Once a partial sum leaves its range it stays infinite.
class Accumulator {
 public:
  /// `units` counts steps of 2^-16.
  explicit Accumulator(std::int32_t units = 0) : units_(units) {}

  /// Adds the product of two fp16 values. A bias is added first, as a product with 1.
  void add(float a, float b) {
    if (overflow_ != 0 || a == 0 || b == 0 || exponent(a) + exponent(b) < -16) return;
    const double product = std::clamp(static_cast<double>(a) * b * 0x1p16, -0x1p40, 0x1p40);
    const std::int64_t sum =
        units_ + static_cast<std::int64_t>(product + std::copysign(0.5, product));
    units_ = static_cast<std::int32_t>(sum);
    if (units_ != sum) overflow_ = sum > 0 ? 1 : -1;
  }

  /// The sign of the overflow, or 0.
  int overflow() const { return overflow_; }
  std::int32_t units() const { return overflow_ != 0 ? 0 : units_; }

  Half result() const {
    const int sign = overflow_ == 0 && units_ == INT32_MIN ? -1 : overflow_;
    return round_once(sign != 0 ? static_cast<float>(sign) * kInfinity : units_ * 0x1p-16);
  }

 private:
  /// A subnormal has the exponent of the smallest normal number.
  static int exponent(float value) {
    const auto biased = static_cast<int>((std::bit_cast<std::uint32_t>(value) >> 23) & 0xFFU);
    return std::max(biased - 127, -14);
  }

  std::int32_t units_;
  int overflow_ = 0;
};

}  // namespace milane::engine::numerics

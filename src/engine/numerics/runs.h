#pragma once

// Vector kernels on runs of fp16 values, rounded as rounding.h says.

#include <cstdint>
#include <span>

#include "milane/tensor.h"

namespace milane::engine::numerics {

enum class Binary : std::uint8_t { add, sub, mul, div, max, min };

/// Consecutive values, or, if `data` is null, one number throughout.
struct Run {
  const Half* data = nullptr;
  float number = 0;

  static Run of(float number) { return {nullptr, number}; }
};

/// `to` may be an operand.
void combine(Binary operation, Run x, Run y, std::span<Half> to);

/// Rounds as `round_result` does.
void narrow(const float* from, std::span<Half> to);

/// Copies, with +inf for each NaN.
void admit(const Half* from, std::span<Half> to);

/// `table` has an entry for each bit pattern. `to` may be `from`.
void look_up(const Half* table, const Half* from, std::span<Half> to);

float largest(std::span<const Half> values);

enum class Terms : std::uint8_t { values, magnitudes, squares };

/// The engine's sum, to 11 bits and with a wide exponent. Each `lanes` terms, which is 8 or 32, add
/// in a fixed order with a rounding at each step; those sums then add exactly.
float lane_sum(std::span<const Half> values, int lanes, Terms terms = Terms::values);

}  // namespace milane::engine::numerics

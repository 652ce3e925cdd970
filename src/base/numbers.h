#pragma once

#include <bit>
#include <cstdint>

#include "milane/tensor.h"

namespace milane {

inline constexpr float kHalfMax = 65504.0F;

inline float to_float(Half half) {
  const std::uint32_t sign = (half.bits & 0x8000U) << 16;
  const std::uint32_t magnitude = half.bits & 0x7FFFU;
  // A subnormal is counted in steps of 2^-24, so that no slow fp32 subnormal arises.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const std::uint32_t rebias = magnitude >= 0x7C00U ? 0x70000000U : 0x38000000U;
  return std::bit_cast<float>(sign | (magnitude < 0x400U ? subnormal : (magnitude << 13) + rebias));
}

/// Rounds to nearest, ties to even.
inline Half to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  std::uint32_t result = 0;
  if (magnitude >= 0x47800000U) {
    result = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
  } else if (magnitude < 0x38800000U) {
    // The last bit of 0.5 is worth 2^-24, so the addition does the rounding.
    result = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
  } else {
    result = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
  }
  return {static_cast<std::uint16_t>(((bits >> 16) & 0x8000U) | result)};
}

/// Rounds once, not through fp32.
Half to_half(double value);

inline float round_to_half(float value) { return to_float(to_half(value)); }

inline float bf16_to_float(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

/// For `a` of at least 0 and `b` above 0.
constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

/// Converts `count` packed elements as `Tensor::to` does. Allocates nothing.
void convert(DType from, const std::byte* source, DType to, std::byte* target, std::int64_t count);

}  // namespace milane

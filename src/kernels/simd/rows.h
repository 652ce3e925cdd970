#pragma once

// Reductions, blends and normalizations of contiguous fp32 rows. An output may be its input.

#include <cstdint>

namespace milane::kernels::simd {

enum class Reduction : std::uint8_t { sum, sum_of_squares, sum_of_sizes, maximum, minimum };

float reduce_row(Reduction reduction, const float* values, std::int64_t count);

/// out[column] = the reduction of values[row * stride + column] over the rows.
void reduce_columns(Reduction reduction, const float* values, std::int64_t rows,
                    std::int64_t columns, std::int64_t stride, float* out);

/// out = e^(values - largest), where no value is above `largest`. Returns their sum.
float exponentiate(const float* values, float largest, float* out, std::int64_t count);

void softmax_row(const float* values, float* out, std::int64_t count);

/// out = low * (1 - weight) + high * weight.
void blend_rows(const float* low, const float* high, float weight, float* out, std::int64_t count);

/// Layer norm, or RMS norm if not `centered`. `gamma` and `beta` may be null.
struct Normalization {
  bool centered = true;
  float epsilon = 0;
  const float* gamma = nullptr;
  const float* beta = nullptr;
};

void normalize_row(const Normalization& how, const float* values, float* out, std::int64_t count);

}  // namespace milane::kernels::simd

#pragma once

// Moving two-dimensional blocks into and out of row-major fp32.

#include <cstdint>

#include "milane/tensor.h"

namespace milane::kernels::simd {

/// A matrix in any arrangement. Strides count elements, and may be zero or negative.
struct Strided {
  const void* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
  DType dtype = DType::fp32;  ///< One of at least a byte.

  /// The matrix that starts `offset` elements further on.
  Strided moved(std::int64_t offset) const {
    Strided result = *this;
    const std::int64_t size = dtype == DType::fp32 ? 4 : bits_of(dtype) / 8;
    result.data = static_cast<const std::byte*>(data) + offset * size;
    return result;
  }
  Strided at(std::int64_t row, std::int64_t column) const {
    return moved(row * row_stride + column * column_stride);
  }
  Strided transposed() const { return {data, column_stride, row_stride, dtype}; }
  const float* floats() const { return static_cast<const float*>(data); }
};

/// to[row * to_stride + column] = from(row, column). An fp32 source keeps its bits.
void load_block(const Strided& from, std::int64_t rows, std::int64_t columns, float* to,
                std::int64_t to_stride);

/// The same into panels (panel.h) of `rows` rows, one after another, padded with zeros.
void load_panels(const Strided& from, std::int64_t rows, std::int64_t columns, float* to);

/// Converts as `Tensor::to` does.
void store_row(const float* from, std::int64_t count, DType dtype, void* to);

}  // namespace milane::kernels::simd

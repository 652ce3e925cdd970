#pragma once

#include <cstdint>
#include <optional>

#include "kernels/simd/block.h"
#include "kernels/simd/copy.h"
#include "mil/slicing.h"
#include "milane/tensor.h"

namespace milane::devices::cpu {

namespace simd = kernels::simd;

/// Axes from the outermost in memory to the innermost.
using Order = Shape;

Order row_major(int rank);
/// Axis 1 innermost.
Order channels_last(int rank);

/// Where a value's elements lie. Transposes, slices, broadcasts and most reshapes only make a new
/// view, so a layout lasts from op to op until a kernel needs another.
struct View {
  static constexpr int kAbsent = -1;

  int storage = kAbsent;  ///< Its index in the schedule.
  std::int64_t offset = 0;
  DType dtype = DType::fp32;  ///< As stored: an fp16 value is often kept in fp32.
  Shape shape;
  Shape strides;  ///< In elements, as `offset` is.

  static View dense(int storage, DType dtype, const Shape& shape, const Order& order);

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t size() const { return element_count(shape); }
  std::int64_t element_bytes() const { return bits_of(dtype) / 8; }
  simd::Arrangement arrangement() const { return {dtype, strides}; }
  /// The last two axes, at `data`.
  simd::Strided matrix(const void* data = nullptr) const {
    return {data, strides.end()[-2], strides.back(), dtype};
  }

  /// By falling stride. An axis whose stride says nothing stays behind the one before it.
  Order order() const;
  bool is_dense(const Order& order) const;
  /// Whether it visits each element of one range once.
  bool is_dense() const { return is_dense(order()); }
  bool is_contiguous(int axis) const { return shape[axis] == 1 || strides[axis] == 1; }
  bool same_elements(const View& other) const;

  View transposed(const Shape& permutation) const;
  /// With the last two axes exchanged.
  View flipped() const;
  View sliced(int axis, const mil::AxisSlice& slice) const;
  View sliced(const mil::Slice& slice) const;
  View broadcast_to(const Shape& target) const;
  /// Nothing if no strides can express it.
  std::optional<View> reshaped(const Shape& target) const;

  /// The offset from `offset` of each position of the first `axes` axes, in row-major order.
  Shape positions(int axes) const;
};

}  // namespace milane::devices::cpu

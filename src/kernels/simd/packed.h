#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/thread_pool.h"
#include "kernels/simd/machine.h"
#include "kernels/simd/panel.h"
#include "milane/tensor.h"

namespace milane::kernels::simd {

/// Where the elements of some [taps * channels, columns] matrices lie in a tensor. Row
/// `tap * channels + channel` of matrix `m` has, in column `c`, the element at
/// m * matrix_stride + c * column_stride + channel * channel_stride + tap.
struct WeightLayout {
  std::int64_t matrices = 1;
  std::int64_t columns = 0;
  std::int64_t channels = 0;
  std::int64_t taps = 1;
  std::int64_t matrix_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t channel_stride = 0;

  /// For a [columns, depth] tensor, as `linear` has.
  static WeightLayout by_columns(std::int64_t columns, std::int64_t depth) {
    return {1, columns, depth, 1, 0, depth, 1};
  }
  /// For a [depth, columns] tensor.
  static WeightLayout by_rows(std::int64_t depth, std::int64_t columns) {
    return {1, columns, depth, 1, 0, 1, columns};
  }
  auto operator<=>(const WeightLayout&) const = default;
};

/// weight = scale * (code - zero), with one scale for each block of columns and rows.
struct WeightScales {
  Tensor scales;  ///< fp32 [column blocks, row blocks]; columns count across the matrices.
  std::optional<Tensor> zeros;
};

/// Constant right operands, rearranged into panels and kept in their own width.
class PackedMatrix {
 public:
  /// `data` is fp32, fp16 or bf16; with `scales`, int8, uint8, int4 or uint4, and then a block of
  /// 4-bit rows must be even or the only one. fp32 that bf16 holds exactly is stored as bf16.
  PackedMatrix(const Tensor& data, const WeightLayout& layout,
               const std::optional<WeightScales>& scales, Slabs& slabs, ThreadPool& pool);

  std::int64_t depth() const { return depth_; }
  std::int64_t columns() const { return columns_; }
  Encoding encoding() const { return first_.encoding; }

  /// The panel that holds `column`.
  EncodedPanel panel(std::int64_t matrix, std::int64_t column) const;
  /// The bytes of rows [first, first + depth) of that panel.
  Prefetch region(std::int64_t matrix, std::int64_t column, std::int64_t first,
                  std::int64_t depth) const;
  /// Those rows as fp32: where they lie if they are stored so, and otherwise in `buffer`.
  const float* floats(std::int64_t matrix, std::int64_t column, std::int64_t first,
                      std::int64_t depth, float* buffer) const;
  /// One column of the first matrix, for a table that is also looked up.
  void read_column(std::int64_t column, float* out) const;

 private:
  class Packer;

  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t width_;
  std::int64_t panels_;
  std::int64_t panel_bytes_ = 0;
  EncodedPanel first_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace milane::kernels::simd

#pragma once

// The fp32 matrix product. The plainest use, for row-major operands:
//
//   multiply({.rows = m, .columns = n, .depth = k, .a = {a, k}, .b = {b, n}, .c = c, .c_stride =
//   n},
//            ThreadPool::shared());
//
// The order of each sum depends on the shapes alone, never on the threads.

#include <cstdint>
#include <span>

#include "base/thread_pool.h"
#include "kernels/simd/block.h"
#include "kernels/simd/packed.h"
#include "kernels/simd/panel.h"

namespace milane::kernels::simd {

/// A left operand that is made as it is needed, as a convolution's is.
class RowSource {
 public:
  /// Writes a block of the matrix whose data starts `offset` elements on.
  virtual void load(std::int64_t offset, std::int64_t row, std::int64_t rows, std::int64_t first,
                    std::int64_t depth, float* to, std::int64_t to_stride) const = 0;

 protected:
  ~RowSource() = default;
};

/// Where one product of a batch finds its operands, in elements.
struct BatchItem {
  std::int64_t a = 0;
  std::int64_t b = 0;  ///< For a packed operand, the index of its matrix.
  std::int64_t c = 0;
  std::int64_t bias = 0;
};

/// c[rows, columns] = epilogue(a[rows, depth] * b[depth, columns]), with a depth of at least 1.
struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Strided a;
  Strided b;
  float* c = nullptr;
  std::int64_t c_stride = 0;
  const RowSource* source = nullptr;     ///< In place of `a`.
  const PackedMatrix* packed = nullptr;  ///< In place of `b`.
  Epilogue epilogue;
  std::span<const BatchItem> batch;  ///< Empty for one product.

  std::int64_t items() const { return batch.empty() ? 1 : std::ssize(batch); }
  BatchItem item(std::int64_t index) const { return batch.empty() ? BatchItem{} : batch[index]; }
  /// Whether the left operand can be read where it lies.
  bool has_plain_rows() const {
    return source == nullptr && a.column_stride == 1 && a.dtype == DType::fp32;
  }

  /// A block of the left operand, from whichever holds it.
  void load_left(const BatchItem& item, std::int64_t row, std::int64_t count, std::int64_t first,
                 std::int64_t length, float* to, std::int64_t to_stride) const;
  /// Rows [first, first + length) of the right operand's panel at `column`, maybe in `buffer`.
  const float* right_panel(const BatchItem& item, std::int64_t column, std::int64_t first,
                           std::int64_t length, float* buffer) const;
  /// The memory that `right_panel` would read.
  Prefetch right_region(const BatchItem& item, std::int64_t column, std::int64_t first,
                        std::int64_t length) const;
};

void multiply(const Product& product, ThreadPool& pool);

/// Applies `epilogue`, activation included, to sums that are already in `c`.
void finish_block(const Epilogue& epilogue, float* c, std::int64_t c_stride, std::int64_t rows,
                  std::int64_t columns);

}  // namespace milane::kernels::simd

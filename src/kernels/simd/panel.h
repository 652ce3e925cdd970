#pragma once

// The innermost level of every matrix product: some rows times one panel, a strip of the right
// operand that is as wide as the registers allow and is stored row after row.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "kernels/simd/operation.h"

namespace milane::kernels::simd {

/// The rows of a register tile; vector-inl.h derives its width.
constexpr std::int64_t kTileRows = 6;
/// With up to this many rows, widening weights on load beats widening them into a buffer.
constexpr std::int64_t kFewRows = 4;
constexpr std::int64_t kCacheLine = 64;

/// The columns of a panel on the current target.
std::int64_t panel_width();

/// What follows a product: activation(clamp(scale * sum + bias + residual, low, high)).
struct Epilogue {
  float scale = 1;
  const float* bias = nullptr;      // one for each column
  const float* residual = nullptr;  // laid out as the result
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  Operation activation = Operation::identity;

  bool clamps() const {
    return low > -std::numeric_limits<float>::infinity() ||
           high < std::numeric_limits<float>::infinity();
  }

  /// The same for the part of the result that starts at `offset`, in column `column`.
  Epilogue at(std::int64_t offset, std::int64_t column) const {
    Epilogue moved = *this;
    if (bias != nullptr) moved.bias += column;
    if (residual != nullptr) moved.residual += offset;
    return moved;
  }
};

/// Memory to draw into the cache while computing: `runs` runs of `lines` cache lines.
struct Prefetch {
  const std::byte* start = nullptr;
  std::int64_t lines = 0;
  std::int64_t runs = 1;
  std::int64_t run_stride = 0;  // in bytes
};

/// c[rows, columns] = a[rows, depth] * panel[depth, columns], plus c itself if `accumulate`.
struct PanelProduct {
  const float* a = nullptr;
  std::int64_t a_stride = 0;
  const float* panel = nullptr;
  float* c = nullptr;
  std::int64_t c_stride = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;  // at most panel_width()
  std::int64_t depth = 0;
  bool accumulate = false;
  const Epilogue* epilogue = nullptr;  // all but its activation, which is faster on whole rows
  Prefetch prefetch;
};

void multiply_panel(const PanelProduct& product);

enum class Encoding : std::uint8_t { fp32, fp16, bf16, int8, int4 };

/// A panel in its stored width. It is a sequence of blocks of `block_depth` rows. Integer blocks
/// begin with a row of fp32 scales and, if `has_zeros`, one of zero points; weight = scale *
/// (code - zero). int8 codes are signed. An int4 byte holds two rows, the first in its low half,
/// as unsigned codes whose zero point is 8 unless given.
struct EncodedPanel {
  const std::byte* data = nullptr;
  Encoding encoding = Encoding::fp32;
  bool has_zeros = false;
  std::int64_t block_depth = 0;
  std::int64_t block_bytes = 0;
};

/// Widens rows [first, first + depth) into `out`.
void decode_panel(const EncodedPanel& panel, std::int64_t first, std::int64_t depth, float* out);

/// c[rows, columns] = a[rows, depth] * panel for at most kFewRows rows, ignoring the other fields.
void multiply_encoded(const PanelProduct& product, const EncodedPanel& panel);

}  // namespace milane::kernels::simd

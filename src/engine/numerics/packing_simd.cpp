#include <algorithm>
#include <cstring>

#include "engine/numerics/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/numerics/packing_simd.cpp"
#include <hwy/foreach_target.h>

#include "engine/numerics/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::engine::numerics::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kWidth = 2 * kLanes;

/// 2^(-16 - exponent), or 0 where even a subnormal's exponent is enough.
HWY_INLINE Vector threshold_of(Vector value) {
  const auto smallest = bits_of_vector(splat(0x1p-14F));
  const auto exponent = hn::And(bits_of_vector(value), bits_of_vector(splat(kInfinity)));
  const auto bits = hn::Set(kInts, (2 * 127 - 16) << 23) - hn::Max(exponent, smallest);
  return hn::BitCast(kFloats, hn::IfThenElseZero(bits > smallest, bits));
}

void prepare_line(const Half* line, int row, RowChunk& chunk) {
  Vector squares = zeros();
  Vector highest = splat(chunk.highest_threshold);
  for (std::int64_t k = 0; k < kChunk; k += kLanes) {
    const Vector value = read_vector(line + k);
    const Vector threshold = threshold_of(value);
    // The addend is from 5/8 to 5/4 of a step, and so rounds to one.
    store(value + value * splat(0x1.4p-24F), &chunk.value[row][k]);
    store(threshold, &chunk.threshold[row][k]);
    squares = hn::MulAdd(value, value, squares);
    highest = hn::Max(highest, hn::IfThenZeroElse(value == zeros(), threshold));
  }
  chunk.norm = std::max(chunk.norm, std::sqrt(sum_of_lanes(squares)));
  chunk.highest_threshold = largest_lane(highest);
}

void prepare_tile_here(const Matrix& matrix, std::int64_t first, RowChunk* to) {
  const std::int64_t rows = std::min<std::int64_t>(kTileRows, matrix.lines.size() - first);
  for (std::int64_t start = 0; start < matrix.depth.size(); start += kChunk, ++to) {
    const std::int64_t steps = std::min(kChunk, matrix.depth.size() - start);
    const std::int64_t* depth = matrix.depth.values().data() + start;
    to->norm = to->highest_threshold = 0;
    if (matrix.depth.is_contiguous() && steps == kChunk) {
      for (int row = 0; row < rows; ++row) {
        prepare_line(matrix.data + matrix.lines[first + row] + depth[0], row, *to);
      }
      continue;
    }
    std::array<std::array<Half, kChunk>, kTileRows> lines{};
    for (int row = 0; row < rows; ++row) {
      const std::int64_t origin = matrix.lines[first + row];
      for (std::int64_t k = 0; k < steps; ++k) lines[row][k] = matrix.data[origin + depth[k]];
    }
    for (int row = 0; row < rows; ++row) prepare_line(lines[row].data(), row, *to);
  }
}

void gather_chunk(const Matrix& matrix, std::int64_t first, const std::int64_t* depth,
                  std::int64_t steps, Half* to) {
  const std::int64_t count = std::min(kWidth, matrix.lines.size() - first);
  const std::int64_t* lines = matrix.lines.values().data() + first;
  if (count == kWidth && matrix.lines.is_contiguous()) {
    for (std::int64_t k = 0; k < steps; ++k) {
      std::memcpy(to + k * kWidth, matrix.data + (lines[0] + depth[k]), kWidth * sizeof(Half));
    }
    return;
  }
  if (count < kWidth) std::fill_n(to, steps * kWidth, Half{});
  const Half* data = matrix.data;
  for (std::int64_t line = 0; line < count; ++line) {
    const std::int64_t origin = lines[line];
    MILANE_UNROLL
    for (std::int64_t k = 0; k < steps; ++k) to[k * kWidth + line] = data[origin + depth[k]];
  }
}

PanelChunk summarize(const Half* chunk, std::int64_t steps) {
  Vector largest = zeros();
  Vector least = splat(kInfinity);
  for (std::int64_t lane = 0; lane < kWidth; lane += kLanes) {
    Vector squares = zeros();
    for (std::int64_t k = 0; k < steps; ++k) {
      const Vector value = hn::Abs(read_vector(chunk + k * kWidth + lane));
      squares = hn::MulAdd(value, value, squares);
      least = hn::Min(least, hn::IfThenElse(value == zeros(), splat(kInfinity), value));
    }
    largest = hn::Max(largest, squares);
  }
  return {std::sqrt(largest_lane(largest)), -largest_lane(hn::Neg(least))};
}

void pack_panel_here(const Matrix& matrix, std::int64_t first, Half* to, PanelChunk* summaries) {
  for (std::int64_t start = 0; start < matrix.depth.size(); start += kChunk) {
    const std::int64_t steps = std::min(kChunk, matrix.depth.size() - start);
    gather_chunk(matrix, first, matrix.depth.values().data() + start, steps, to + start * kWidth);
    *summaries++ = summarize(to + start * kWidth, steps);
  }
}

std::int64_t panel_lines_here() { return kWidth; }

}  // namespace
}  // namespace milane::engine::numerics::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::engine::numerics {

HWY_EXPORT(panel_lines_here);
HWY_EXPORT(prepare_tile_here);
HWY_EXPORT(pack_panel_here);

std::int64_t panel_lines() { return HWY_DYNAMIC_DISPATCH(panel_lines_here)(); }

void prepare_tile(const Matrix& matrix, std::int64_t first, RowChunk* to) {
  HWY_DYNAMIC_DISPATCH(prepare_tile_here)(matrix, first, to);
}

void pack_panel(const Matrix& matrix, std::int64_t first, Half* to, PanelChunk* summaries) {
  HWY_DYNAMIC_DISPATCH(pack_panel_here)(matrix, first, to, summaries);
}

}  // namespace milane::engine::numerics
#endif

// A sum starts at a large constant whose last bit is worth 2^-16, so one fused multiply-add both
// rounds a product and adds it. fp32 lanes serve for a chunk whose partial sums stay under 64, and
// fp64 lanes for any other. Between chunks the sums rest in 32-bit integers.

#include "engine/numerics/tile.h"

#include <algorithm>
#include <cstring>

#include "engine/numerics/accumulator.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/numerics/tile_simd.cpp"
#include <hwy/foreach_target.h>

#include "engine/numerics/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::engine::numerics::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
using Wide = hn::Vec<Doubles>;
constexpr Doubles kDoubles;
constexpr hn::RebindToUnsigned<Doubles> kWords;
constexpr hn::Rebind<std::int32_t, Doubles> kWideInts;
constexpr std::int64_t kWideLanes = hn::MaxLanes(kDoubles);
constexpr std::int64_t kWidth = 2 * kLanes;

// The middle of the fp32 numbers that are 2^-16 apart, which reach 64 to either side.
constexpr float kNarrowZero = 192;
constexpr float kNarrowReach = 63.5F;
// The same in fp64, and so placed that the engine's register is the low 32 bits. The high 32
// change only if it overflows.
constexpr double kWideZero = 0x1.8p36 + 0x1p15;
constexpr std::uint64_t kWideHighBits = std::bit_cast<std::uint64_t>(kWideZero) >> 32;

/// The registers of one tile.
struct Sums {
  std::array<std::array<std::int32_t, kWidth>, kTileRows> units{};
  std::array<std::array<std::int8_t, kWidth>, kTileRows> overflow{};
  std::int64_t overflowed = 0;
  float reach = 0;  // No sum is larger in magnitude.

  void set(int row, std::int64_t column, const Accumulator& sum) {
    units[row][column] = sum.units();
    overflow[row][column] = static_cast<std::int8_t>(sum.overflow());
    overflowed += sum.overflow() != 0 ? 1 : 0;
  }

  /// Whether no sum can overflow by growing this much.
  bool has_room(float growth) {
    if (reach + growth < 32000) return true;
    Vector largest = zeros();
    for (const auto& row : units) {
      for (std::int64_t i = 0; i < kWidth; i += kLanes) {
        largest = hn::Max(largest, hn::Abs(hn::ConvertTo(kFloats, hn::LoadU(kInts, &row[i]))));
      }
    }
    reach = largest_lane(largest) * 0x1p-16F;
    return reach + growth < 32000;
  }
};

struct Chunk {
  const RowChunk& rows;
  const Half* panel;
  std::int64_t steps;
};

/// `b`, or 0 where the engine drops its product. Integers compare on more of the core's ports.
HWY_INLINE Vector kept(Vector b, hn::Vec<Ints> magnitude, float threshold) {
  const auto dropped = magnitude < bits_of_vector(splat(threshold));
  return hn::IfThenZeroElse(hn::RebindMask(kFloats, dropped), b);
}

template <int kRows, bool kMayDrop>
HWY_INLINE void add_narrow(const Chunk& chunk, Sums& sums) {
  std::array<Vector, kRows> left;
  std::array<Vector, kRows> right;
  left.fill(splat(kNarrowZero));
  right.fill(splat(kNarrowZero));
  for (std::int64_t k = 0; k < chunk.steps; ++k) {
    const Vector b0 = widen(kFloats, chunk.panel + k * kWidth);
    const Vector b1 = widen(kFloats, chunk.panel + k * kWidth + kLanes);
    const auto magnitude0 = bits_of_vector(hn::Abs(b0));
    const auto magnitude1 = bits_of_vector(hn::Abs(b1));
    MILANE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector a = splat(chunk.rows.value[row][k]);
      const float threshold = chunk.rows.threshold[row][k];
      left[row] = hn::MulAdd(a, kMayDrop ? kept(b0, magnitude0, threshold) : b0, left[row]);
      right[row] = hn::MulAdd(a, kMayDrop ? kept(b1, magnitude1, threshold) : b1, right[row]);
    }
  }
  const auto rest = [](Vector sum, std::int32_t* units) HWY_ATTR {
    const auto gained = bits_of_vector(sum) - bits_of_vector(splat(kNarrowZero));
    hn::StoreU(hn::LoadU(kInts, units) + gained, kInts, units);
  };
  MILANE_UNROLL
  for (int row = 0; row < kRows; ++row) {
    rest(left[row], sums.units[row].data());
    rest(right[row], sums.units[row].data() + kLanes);
  }
}

/// A value of `RowChunk` as it was before it was enlarged.
HWY_INLINE float original(float value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~1U);
}

/// One sum over a chunk, a product at a time, for the sign of its first overflow.
void add_plainly(const Chunk& chunk, int row, std::int64_t column, Sums& sums) {
  if (sums.overflow[row][column] != 0) return;
  Accumulator sum(sums.units[row][column]);
  for (std::int64_t k = 0; k < chunk.steps && sum.overflow() == 0; ++k) {
    sum.add(original(chunk.rows.value[row][k]), read(chunk.panel[k * kWidth + column]));
  }
  sums.set(row, column, sum);
}

struct WideRows {
  std::array<std::array<double, kChunk>, kTileRows> value;
  std::array<std::array<double, kChunk>, kTileRows> threshold;
};

/// `seen` is the bitwise or of all the partial sums of both vectors.
HWY_INLINE void rest_wide(const Chunk& chunk, int row, std::int64_t column, Wide left, Wide right,
                          Wide seen, Sums& sums) {
  const auto high = hn::ShiftRight<32>(hn::BitCast(kWords, seen));
  std::array<std::int32_t, 2 * kWideLanes> before;
  std::int32_t* units = &sums.units[row][column];
  std::memcpy(before.data(), units, sizeof(before));
  const auto rest = [](Wide sum, std::int32_t* to) HWY_ATTR {
    const Wide scaled = (sum - hn::Set(kDoubles, kWideZero)) * hn::Set(kDoubles, 0x1p16);
    hn::StoreU(hn::DemoteTo(kWideInts, hn::IfThenZeroElse(hn::IsNaN(sum), scaled)), kWideInts, to);
  };
  rest(left, units);
  rest(right, units + kWideLanes);
  if (hn::AllTrue(kWords, high == hn::Set(kWords, kWideHighBits))) return;
  std::array<std::uint64_t, kWideLanes> lanes;
  hn::StoreU(high, kWords, lanes.data());
  for (std::int64_t i = 0; i < 2 * kWideLanes; ++i) {
    if (lanes[i % kWideLanes] == kWideHighBits) continue;
    units[i] = sums.overflow[row][column + i] != 0 ? 0 : before[i];
    add_plainly(chunk, row, column + i, sums);
  }
}

template <int kRows, bool kMayDrop>
HWY_INLINE void add_wide_columns(const Chunk& chunk, const WideRows& rows, std::int64_t column,
                                 Sums& sums) {
  const auto start = [](const std::int32_t* units) HWY_ATTR {
    const Wide sum = hn::PromoteTo(kDoubles, hn::LoadU(kWideInts, units));
    return hn::MulAdd(sum, hn::Set(kDoubles, 0x1p-16), hn::Set(kDoubles, kWideZero));
  };
  std::array<Wide, kRows> left;
  std::array<Wide, kRows> right;
  std::array<Wide, kRows> seen;
  MILANE_UNROLL
  for (int row = 0; row < kRows; ++row) {
    seen[row] = left[row] = start(&sums.units[row][column]);
    right[row] = start(&sums.units[row][column + kWideLanes]);
  }
  const hn::Rebind<float, Doubles> floats;
  for (std::int64_t k = 0; k < chunk.steps; ++k) {
    const Half* halves = chunk.panel + k * kWidth + column;
    const Wide b0 = hn::PromoteTo(kDoubles, widen(floats, halves));
    const Wide b1 = hn::PromoteTo(kDoubles, widen(floats, halves + kWideLanes));
    MILANE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Wide a = hn::Set(kDoubles, rows.value[row][k]);
      const auto factor = [&](Wide b) HWY_ATTR {
        if constexpr (!kMayDrop) return b;
        return hn::IfThenZeroElse(hn::Abs(b) < hn::Set(kDoubles, rows.threshold[row][k]), b);
      };
      left[row] = hn::MulAdd(a, factor(b0), left[row]);
      right[row] = hn::MulAdd(a, factor(b1), right[row]);
      seen[row] = hn::Or3(seen[row], left[row], right[row]);
    }
  }
  MILANE_UNROLL
  for (int row = 0; row < kRows; ++row) {
    rest_wide(chunk, row, column, left[row], right[row], seen[row], sums);
  }
}

template <int kRows, bool kMayDrop>
HWY_NOINLINE void add_wide(const Chunk& chunk, Sums& sums) {
  WideRows rows;
  for (int row = 0; row < kRows; ++row) {
    for (std::int64_t k = 0; k < kChunk; ++k) {
      rows.value[row][k] = original(chunk.rows.value[row][k]) * (1 + 0x1p-40);
      if constexpr (kMayDrop) rows.threshold[row][k] = chunk.rows.threshold[row][k];
    }
  }
  for (std::int64_t column = 0; column < kWidth; column += 2 * kWideLanes) {
    add_wide_columns<kRows, kMayDrop>(chunk, rows, column, sums);
  }
  sums.reach = kInfinity;
}

template <int kRows>
HWY_NOINLINE void add_tile(const Strip& strip, const RowChunk* rows, Sums& sums) {
  const PanelChunk* summary = strip.summaries;
  for (std::int64_t start = 0; start < strip.depth; start += kChunk, ++rows, ++summary) {
    const Chunk chunk{*rows, strip.panel + start * kWidth, std::min(kChunk, strip.depth - start)};
    const bool may_drop = summary->least < rows->highest_threshold;
    // By Cauchy and Schwarz, no partial sum of the chunk is larger.
    const float growth = rows->norm * summary->norm;
    if (HWY_NATIVE_FMA && growth < kNarrowReach && sums.has_room(growth)) {
      may_drop ? add_narrow<kRows, true>(chunk, sums) : add_narrow<kRows, false>(chunk, sums);
      sums.reach += growth;
    } else {
      may_drop ? add_wide<kRows, true>(chunk, sums) : add_wide<kRows, false>(chunk, sums);
      if (sums.overflowed >= kRows * kWidth) return;
    }
  }
}

/// The sums of a tile before its first product.
Sums biased(const Destination& to, std::int64_t first_row, std::int64_t rows,
            std::int64_t first_column) {
  Sums sums;
  if (to.bias == nullptr) return sums;
  const std::int64_t columns = std::min(kWidth, to.columns.size() - first_column);
  for (std::int64_t i = 0; i < (to.bias_by_row ? rows : columns); ++i) {
    const float bias = read(to.bias[(to.bias_by_row ? first_row : first_column) + i]);
    Accumulator sum;
    sum.add(bias, 1);
    sums.reach = std::max(sums.reach, std::abs(bias));
    for (std::int64_t j = 0; j < (to.bias_by_row ? columns : rows); ++j) {
      to.bias_by_row ? sums.set(i, j, sum) : sums.set(j, i, sum);
    }
  }
  return sums;
}

HWY_INLINE void write_units(const std::int32_t* from, Half* to) {
  const auto units = hn::LoadU(kInts, from);
  const auto magnitude = hn::Abs(hn::Max(units, hn::Set(kInts, -INT32_MAX)));
  // Bits that fp32 has no room for are cut off, lest they round up into a tie.
  const auto cut = hn::IfThenElse(magnitude > hn::Set(kInts, 1 << 24),
                                  hn::And(magnitude, hn::Set(kInts, ~127)), magnitude);
  const Vector value =
      hn::CopySignToAbs(hn::ConvertTo(kFloats, cut) * splat(0x1p-16F), hn::BitCast(kFloats, units));
  const auto lowest = hn::RebindMask(kFloats, units == hn::Set(kInts, INT32_MIN));
  write_vector(hn::IfThenElse(lowest, splat(-kInfinity), value), to);
}

HWY_INLINE void write_row(const Sums& sums, int row, Half* data, const Offsets& columns,
                          std::int64_t first) {
  std::array<Half, kWidth> halves;
  write_units(sums.units[row].data(), halves.data());
  write_units(sums.units[row].data() + kLanes, halves.data() + kLanes);
  const std::int64_t count = std::min(kWidth, columns.size() - first);
  for (std::int64_t i = 0; sums.overflowed != 0 && i < count; ++i) {
    const float sign = sums.overflow[row][i];
    if (sign != 0) halves[i] = to_half(sign * kInfinity);
  }
  if (count == kWidth && columns.is_contiguous()) {
    std::memcpy(data + columns[first], halves.data(), sizeof(halves));
  } else {
    const std::int64_t* offsets = columns.values().data() + first;
    for (std::int64_t i = 0; i < count; ++i) data[offsets[i]] = halves[i];
  }
}

void multiply_strip_here(const Strip& strip, const Destination& to) {
  constexpr std::array kKernels{add_tile<1>, add_tile<2>, add_tile<3>, add_tile<4>};
  const std::int64_t chunks = ceil_div(strip.depth, kChunk);
  Sums start;
  for (std::int64_t done = 0; done < strip.rows; done += kTileRows) {
    const std::int64_t rows = std::min<std::int64_t>(kTileRows, strip.rows - done);
    const std::int64_t first = strip.first_row + done;
    if (done == 0 || rows < kTileRows || to.bias_by_row) {
      start = biased(to, first, rows, strip.first_column);
    }
    Sums sums = start;
    kKernels[rows - 1](strip, strip.tiles + done / kTileRows * chunks, sums);
    for (int row = 0; row < rows; ++row) {
      write_row(sums, row, to.data + to.rows[first + row], to.columns, strip.first_column);
    }
  }
}

}  // namespace
}  // namespace milane::engine::numerics::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::engine::numerics {

HWY_EXPORT(multiply_strip_here);

void multiply_strip(const Strip& strip, const Destination& to) {
  HWY_DYNAMIC_DISPATCH(multiply_strip_here)(strip, to);
}

}  // namespace milane::engine::numerics
#endif

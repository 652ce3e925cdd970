// A sum starts at a large constant whose last bit is worth 2^-16, so one fused multiply-add both
// rounds a product and adds it. fp32 lanes serve for a chunk whose partial sums stay under 64, and
// fp64 lanes for any other. Between chunks the sums rest in 32-bit integers.

#include "engine/numerics/tile.h"

#include <algorithm>
#include <bit>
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
constexpr hn::Rebind<std::uint32_t, Doubles> kLowWords;
constexpr std::int64_t kWideLanes = hn::MaxLanes(kDoubles);
constexpr std::int64_t kWidth = 2 * kLanes;

// The middle of the fp32 numbers that are 2^-16 apart, which reach 64 to either side.
constexpr float kNarrowZero = 192;
constexpr float kNarrowReach = 63.5F;
// The same in fp64, and so placed that the engine's register is the low 32 bits. The high 32
// change only if it overflows, and a borrow from them sets a bit that a carry does not reach.
constexpr double kWideZero = 0x1.8p36 + 0x1p15;
constexpr std::uint32_t kWideHighWord = std::bit_cast<std::uint64_t>(kWideZero) >> 32;
constexpr std::uint32_t kWideBorrow = 1 << 18;

// Short of 32768 by more than the error of our own bounds.
constexpr float kRoom = 32000;

/// The registers of one tile.
struct Sums {
  std::array<std::array<std::int32_t, kWidth>, kTileRows> units{};
  std::array<std::array<std::int32_t, kWidth>, kTileRows> overflow{};
  std::int64_t overflowed = 0;
  float reach = 0;  // No sum is larger in magnitude.

  void set(int row, std::int64_t column, const Accumulator& sum) {
    units[row][column] = sum.units();
    overflow[row][column] = sum.overflow();
    overflowed += sum.overflow() != 0 ? 1 : 0;
  }

  /// A sum that has overflowed runs on unseen, and had better not do so again.
  void clear_overflowed() {
    for (int row = 0; row < kTileRows; ++row) {
      for (std::int64_t i = 0; i < kWidth; ++i)
        units[row][i] = overflow[row][i] != 0 ? 0 : units[row][i];
    }
  }

  /// Whether no sum can overflow by growing this much.
  bool has_room(float growth) {
    if (reach + growth < kRoom) return true;
    if (!(growth < kRoom)) return false;
    Vector largest = zeros();
    for (const auto& row : units) {
      for (std::int64_t i = 0; i < kWidth; i += kLanes) {
        largest = hn::Max(largest, hn::Abs(hn::ConvertTo(kFloats, hn::LoadU(kInts, &row[i]))));
      }
    }
    reach = largest_lane(largest) * 0x1p-16F;
    return reach + growth < kRoom;
  }
};

struct Chunk {
  const RowChunk& rows;
  const Half* panel;
  std::int64_t steps;
  float growth;  // By Cauchy and Schwarz, the products' magnitudes sum to no more.
};

/// `b`, or 0 where the engine drops its product. As integers they compare beside the multipliers.
template <class Tag>
HWY_INLINE hn::Vec<Tag> kept(Tag tag, hn::Vec<Tag> b, hn::TFromD<Tag> threshold) {
  const hn::RebindToSigned<Tag> ints;
  const auto dropped = hn::BitCast(ints, hn::Abs(b)) < hn::BitCast(ints, hn::Set(tag, threshold));
  return hn::IfThenZeroElse(hn::RebindMask(tag, dropped), b);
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
    MILANE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector a = splat(chunk.rows.value[row][k]);
      const float threshold = chunk.rows.threshold[row][k];
      left[row] = hn::MulAdd(a, kMayDrop ? kept(kFloats, b0, threshold) : b0, left[row]);
      right[row] = hn::MulAdd(a, kMayDrop ? kept(kFloats, b1, threshold) : b1, right[row]);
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

/// Settles a sum that left the register during a chunk, and still has its value from before.
void settle_overflow(const Chunk& chunk, int row, std::int64_t column, bool went_below,
                     Sums& sums) {
  if (sums.overflow[row][column] != 0) return;
  const std::int32_t before = sums.units[row][column];
  // The sign is in doubt only if the chunk is large enough to go above first and then below.
  const float room = went_below ? 0x3p15F - static_cast<float>(before) * 0x1p-16F : 0x1p32F;
  Accumulator sum(before);
  if (chunk.growth < 0.99F * room) sum.add(went_below ? -kInfinity : kInfinity, 1);
  for (std::int64_t k = 0; k < chunk.steps && sum.overflow() == 0; ++k) {
    sum.add(original(chunk.rows.value[row][k]), read(chunk.panel[k * kWidth + column]));
  }
  sums.set(row, column, sum);
}

struct WideRows {
  std::array<std::array<double, kChunk>, kTileRows> value;
  std::array<std::array<double, kChunk>, kTileRows> threshold;
};

HWY_INLINE Wide wake_wide(const std::int32_t* units) {
  const auto low = hn::PromoteTo(kWords, hn::BitCast(kLowWords, hn::LoadU(kWideInts, units)));
  return hn::Xor(hn::BitCast(kDoubles, low), hn::Set(kDoubles, kWideZero));
}

HWY_INLINE void rest_wide(Wide sum, std::int32_t* units) {
  const auto bits = hn::BitCast(kWords, hn::Xor(sum, hn::Set(kDoubles, kWideZero)));
  hn::StoreU(hn::BitCast(kWideInts, hn::TruncateTo(kLowWords, bits)), kWideInts, units);
}

/// `seen` is the bitwise or of all the partial sums.
HWY_INLINE void rest_checked(const Chunk& chunk, int row, std::int64_t column, Wide sum, Wide seen,
                             Sums& sums) {
  std::int32_t* units = &sums.units[row][column];
  const auto high = hn::ShiftRight<32>(hn::BitCast(kWords, seen));
  const auto left = hn::Not(high == hn::Set(kWords, kWideHighWord));
  if (hn::AllFalse(kWords, left)) return rest_wide(sum, units);
  rest_wide(hn::IfThenElse(hn::RebindMask(kDoubles, left), wake_wide(units), sum), units);
  std::array<std::uint64_t, kWideLanes> words;
  hn::StoreU(high, kWords, words.data());
  std::array<std::uint8_t, 8> lanes{};
  hn::StoreMaskBits(kWords, left, lanes.data());
  for (unsigned rest = lanes[0]; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    settle_overflow(chunk, row, column + lane, (words[lane] & kWideBorrow) != 0, sums);
  }
}

template <int kRows, int kVectors, bool kMayDrop, bool kMayOverflow>
HWY_INLINE void add_wide_columns(const Chunk& chunk, const WideRows& rows, std::int64_t column,
                                 Sums& sums) {
  constexpr int kSums = kRows * kVectors;
  const auto column_of = [column](int i) { return column + i / kRows * kWideLanes; };
  std::array<Wide, kSums> sum;
  std::array<Wide, kSums> seen;
  MILANE_UNROLL
  for (int i = 0; i < kSums; ++i)
    seen[i] = sum[i] = wake_wide(&sums.units[i % kRows][column_of(i)]);
  for (std::int64_t k = 0; k < chunk.steps; ++k) {
    MILANE_UNROLL
    for (int i = 0; i < kSums; ++i) {
      const hn::Rebind<float, Doubles> floats;
      Wide b = hn::PromoteTo(kDoubles, widen(floats, chunk.panel + k * kWidth + column_of(i)));
      if constexpr (kMayDrop) b = kept(kDoubles, b, rows.threshold[i % kRows][k]);
      sum[i] = hn::MulAdd(hn::Set(kDoubles, rows.value[i % kRows][k]), b, sum[i]);
      if constexpr (kMayOverflow) seen[i] = hn::Or(seen[i], sum[i]);
    }
  }
  MILANE_UNROLL
  for (int i = 0; i < kSums; ++i) {
    if constexpr (kMayOverflow) {
      rest_checked(chunk, i % kRows, column_of(i), sum[i], seen[i], sums);
    } else {
      rest_wide(sum[i], &sums.units[i % kRows][column_of(i)]);
    }
  }
}

template <int kRows, bool kMayDrop, bool kMayOverflow>
HWY_NOINLINE void add_wide(const Chunk& chunk, Sums& sums) {
  WideRows rows;
  for (int row = 0; row < kRows; ++row) {
    for (std::int64_t k = 0; k < kChunk; ++k) {
      rows.value[row][k] = original(chunk.rows.value[row][k]) * (1 + 0x1p-40);
      if constexpr (kMayDrop) rows.threshold[row][k] = chunk.rows.threshold[row][k];
    }
  }
  // Watching for overflow takes a second register for each sum, and AVX2 has only 16.
  constexpr int kVectors = kMayOverflow && kRows > 2 && kPanelVectors == 2 ? 1 : 2;
  for (std::int64_t column = 0; column < kWidth; column += kVectors * kWideLanes) {
    add_wide_columns<kRows, kVectors, kMayDrop, kMayOverflow>(chunk, rows, column, sums);
  }
}

template <int kRows, bool kMayDrop>
HWY_INLINE void add_chunk(const Chunk& chunk, Sums& sums) {
  if (!sums.has_room(chunk.growth)) {
    add_wide<kRows, kMayDrop, true>(chunk, sums);
    sums.clear_overflowed();
  } else if (HWY_NATIVE_FMA && chunk.growth < kNarrowReach) {
    add_narrow<kRows, kMayDrop>(chunk, sums);
  } else {
    add_wide<kRows, kMayDrop, false>(chunk, sums);
  }
  sums.reach += chunk.growth;
}

template <int kRows>
HWY_NOINLINE void add_tile(const Strip& strip, const RowChunk* rows, Sums& sums) {
  const PanelChunk* summary = strip.summaries;
  for (std::int64_t start = 0; start < strip.depth; start += kChunk, ++rows, ++summary) {
    const Chunk chunk{*rows, strip.panel + start * kWidth, std::min(kChunk, strip.depth - start),
                      rows->norm * summary->norm};
    const bool may_drop = summary->least < rows->highest_threshold;
    may_drop ? add_chunk<kRows, true>(chunk, sums) : add_chunk<kRows, false>(chunk, sums);
    if (sums.overflowed == kRows * kWidth) return;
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
    const auto sign = static_cast<float>(sums.overflow[row][i]);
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

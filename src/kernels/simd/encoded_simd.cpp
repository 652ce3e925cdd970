// Panels of narrow weights: widening them, and multiplying a few rows by them as they are stored.
#include <algorithm>

#include "kernels/simd/panel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/encoded_simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

// How far ahead a stream of weights is requested: main memory's latency times a core's bandwidth.
constexpr std::int64_t kStreamAhead = 2048;

/// Reads the codes of one encoding as floats, a vector at a time.
template <Encoding Kind>
struct Codec {
  static constexpr bool kScaled = Kind == Encoding::int8 || Kind == Encoding::int4;
  static constexpr std::int64_t kBits = Kind == Encoding::fp32   ? 32
                                        : Kind == Encoding::int8 ? 8
                                        : Kind == Encoding::int4 ? 4
                                                                 : 16;

  template <class T>
  static HWY_INLINE auto integers(const std::byte* codes, std::int64_t index) {
    const hn::Rebind<T, Floats> narrow;
    return hn::PromoteTo(kInts, hn::LoadU(narrow, reinterpret_cast<const T*>(codes) + index));
  }

  static HWY_INLINE Vector read(const std::byte* codes, std::int64_t row, std::int64_t column) {
    const std::int64_t index = (Kind == Encoding::int4 ? row / 2 : row) * kPanelWidth + column;
    if constexpr (Kind == Encoding::fp32) {
      return load(reinterpret_cast<const float*>(codes) + index);
    } else if constexpr (Kind == Encoding::fp16) {
      return load_wide(reinterpret_cast<const Half*>(codes) + index);
    } else if constexpr (Kind == Encoding::bf16) {
      return hn::BitCast(kFloats, hn::ShiftLeft<16>(integers<std::uint16_t>(codes, index)));
    } else if constexpr (Kind == Encoding::int8) {
      return hn::ConvertTo(kFloats, integers<std::int8_t>(codes, index));
    } else {
      const auto pair = integers<std::uint8_t>(codes, index);
      return hn::ConvertTo(kFloats,
                           row % 2 == 0 ? pair & hn::Set(kInts, 15) : hn::ShiftRight<4>(pair));
    }
  }
};

template <Encoding Kind>
struct Block {
  HWY_INLINE Block(const EncodedPanel& panel, std::int64_t index)
      : codes(panel.data + index * panel.block_bytes) {
    if constexpr (Codec<Kind>::kScaled) {
      scales = reinterpret_cast<const float*>(codes);
      zero_points = panel.has_zeros ? scales + kPanelWidth : nullptr;
      codes += (panel.has_zeros ? 2 : 1) * kPanelWidth * sizeof(float);
    }
  }

  HWY_INLINE Vector zero(std::int64_t column) const {
    if (zero_points != nullptr) return load(zero_points + column);
    return splat(Kind == Encoding::int4 ? 8 : 0);
  }

  const std::byte* codes;
  const float* scales = nullptr;
  const float* zero_points = nullptr;
};

template <Encoding Kind>
void decode(const EncodedPanel& panel, std::int64_t first, std::int64_t depth, float* out) {
  std::int64_t index = first / panel.block_depth;
  for (std::int64_t row = first % panel.block_depth; depth > 0; ++index, row = 0) {
    const Block<Kind> block(panel, index);
    const std::int64_t end = std::min(panel.block_depth, row + depth);
    for (depth -= end - row; row < end; ++row, out += kPanelWidth) {
      MILANE_UNROLL for (std::int64_t column = 0; column < kPanelWidth; column += kLanes) {
        Vector weight = Codec<Kind>::read(block.codes, row, column);
        if constexpr (Codec<Kind>::kScaled) {
          weight = (weight - block.zero(column)) * load(block.scales + column);
        }
        store(weight, out + column);
      }
    }
  }
}

template <int Rows>
using Sums = std::array<std::array<Vector, kPanelVectors>, Rows>;

template <int Rows>
HWY_INLINE void clear(Sums<Rows>& sums) {
  MILANE_UNROLL for (auto& row : sums) { MILANE_UNROLL for (Vector& sum : row) sum = zeros(); }
}

template <Encoding Kind, int Rows>
HWY_INLINE void add_step(const float* a, std::int64_t a_stride, const std::byte* codes,
                         std::int64_t step, Sums<Rows>& sums) {
  MILANE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
    const Vector weight = Codec<Kind>::read(codes, step, v * kLanes);
    MILANE_UNROLL for (int row = 0; row < Rows; ++row) {
      sums[row][v] = hn::MulAdd(splat(a[row * a_stride + step]), weight, sums[row][v]);
    }
  }
}

/// The products of `depth` elements of each row with a block's raw codes.
template <Encoding Kind, int Rows>
HWY_INLINE Sums<Rows> multiply_codes(const float* a, std::int64_t a_stride, const std::byte* codes,
                                     std::int64_t depth) {
  constexpr int kSteps = 8;
  constexpr std::int64_t kBytes = kSteps * kPanelWidth * Codec<Kind>::kBits / 8;
  // Eight independent sums cover the latency of two FMA units.
  constexpr int kChains = std::max(1, 8 / (Rows * kPanelVectors));
  std::array<Sums<Rows>, kChains> chains;
  MILANE_UNROLL for (auto& chain : chains) clear<Rows>(chain);
  for (; depth >= kSteps; depth -= kSteps, a += kSteps, codes += kBytes) {
    MILANE_UNROLL for (std::int64_t at = 0; at < kBytes; at += kCacheLine) {
      hwy::Prefetch(codes + kStreamAhead + at);
    }
    MILANE_UNROLL for (int step = 0; step < kSteps; ++step) {
      add_step<Kind, Rows>(a, a_stride, codes, step, chains[step % kChains]);
    }
  }
  for (std::int64_t step = 0; step < depth; ++step) {
    add_step<Kind, Rows>(a, a_stride, codes, step, chains[0]);
  }
  MILANE_UNROLL for (int chain = 1; chain < kChains; ++chain) {
    MILANE_UNROLL for (int row = 0; row < Rows; ++row) {
      MILANE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        chains[0][row][v] += chains[chain][row][v];
      }
    }
  }
  return chains[0];
}

HWY_INLINE Vector sum_in_every_lane(const float* values, std::int64_t count) {
  Vector sum = zeros();
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) sum += load(values + i);
  if (i < count) sum += load_first(values + i, count - i);
  return hn::SumOfLanes(kFloats, sum);
}

template <Encoding Kind, int Rows>
void multiply_rows(const PanelProduct& p, const EncodedPanel& panel) {
  Sums<Rows> totals;
  clear<Rows>(totals);
  const bool shifted = Kind == Encoding::int4 || panel.has_zeros;
  for (std::int64_t first = 0, index = 0; first < p.depth; first += panel.block_depth, ++index) {
    const Block<Kind> block(panel, index);
    const std::int64_t depth = std::min(panel.block_depth, p.depth - first);
    const Sums<Rows> sums = multiply_codes<Kind, Rows>(p.a + first, p.a_stride, block.codes, depth);
    if constexpr (!Codec<Kind>::kScaled) {
      totals = sums;  // the only block
    } else {
      // The scale and the zero point are constant over a block, so they leave the sum.
      MILANE_UNROLL for (int row = 0; row < Rows; ++row) {
        const float* left = p.a + row * p.a_stride + first;
        const Vector left_sum = shifted ? sum_in_every_lane(left, depth) : zeros();
        MILANE_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
          const Vector sum = hn::NegMulAdd(block.zero(v * kLanes), left_sum, sums[row][v]);
          totals[row][v] = hn::MulAdd(sum, load(block.scales + v * kLanes), totals[row][v]);
        }
      }
    }
  }
  std::array<float, kPanelWidth> lanes;
  MILANE_UNROLL for (int row = 0; row < Rows; ++row) {
    float* const c = p.c + row * p.c_stride;
    float* const to = p.columns == kPanelWidth ? c : lanes.data();
    MILANE_UNROLL for (int v = 0; v < kPanelVectors; ++v) store(totals[row][v], to + v * kLanes);
    if (to != c) std::copy_n(to, p.columns, c);
  }
}

struct Kernels {
  void (*decode)(const EncodedPanel&, std::int64_t, std::int64_t, float*);
  std::array<void (*)(const PanelProduct&, const EncodedPanel&), kFewRows> by_rows;
};

template <Encoding Kind>
constexpr Kernels kKernelsOf = {decode<Kind>,
                                {multiply_rows<Kind, 1>, multiply_rows<Kind, 2>,
                                 multiply_rows<Kind, 3>, multiply_rows<Kind, 4>}};

constexpr std::array kKernels = {kKernelsOf<Encoding::fp32>, kKernelsOf<Encoding::fp16>,
                                 kKernelsOf<Encoding::bf16>, kKernelsOf<Encoding::int8>,
                                 kKernelsOf<Encoding::int4>};

}  // namespace

void encoded_decode(const EncodedPanel& panel, std::int64_t first, std::int64_t depth, float* out) {
  kKernels[static_cast<int>(panel.encoding)].decode(panel, first, depth, out);
}

void encoded_multiply(const PanelProduct& product, const EncodedPanel& panel) {
  kKernels[static_cast<int>(panel.encoding)].by_rows[product.rows - 1](product, panel);
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(encoded_decode);
HWY_EXPORT(encoded_multiply);

void decode_panel(const EncodedPanel& panel, std::int64_t first, std::int64_t depth, float* out) {
  HWY_DYNAMIC_DISPATCH(encoded_decode)(panel, first, depth, out);
}

void multiply_encoded(const PanelProduct& product, const EncodedPanel& panel) {
  HWY_DYNAMIC_DISPATCH(encoded_multiply)(product, panel);
}

}  // namespace milane::kernels::simd
#endif

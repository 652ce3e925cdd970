#include "kernels/simd/panel.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/panel_simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

// Steps along the depth between two prefetches: about 24 cycles, the pace of main memory.
constexpr std::int64_t kStepsPerPrefetch = kPanelVectors == 2 ? 4 : 2;

/// Deals out a Prefetch to the tiles of a product in equal, evenly strided shares.
class PrefetchShares {
 public:
  struct Share {
    const std::byte* start;
    std::int64_t stride;
    std::int64_t count;
  };

  PrefetchShares(const Prefetch& all, std::int64_t tiles, std::int64_t most) {
    // Walk along the longer side, so that a share is seldom cut short.
    const bool along = all.lines >= all.runs;
    line_ = all.start;
    stride_ = along ? kCacheLine : all.run_stride;
    length_ = along ? all.lines : all.runs;
    line_stride_ = along ? all.run_stride : kCacheLine;
    lines_left_ = along ? all.runs : all.lines;
    if (all.lines == 0) lines_left_ = 0;
    if (lines_left_ == 0) return;
    const std::int64_t shares = std::max<std::int64_t>(1, tiles / lines_left_);
    size_ = std::min(most, (length_ + shares - 1) / shares);
  }

  HWY_INLINE Share next() {
    if (lines_left_ == 0) return {nullptr, 0, 0};
    const Share share{line_ + done_ * stride_, stride_, std::min(size_, length_ - done_)};
    done_ += share.count;
    if (done_ == length_) {
      done_ = 0;
      if (--lines_left_ > 0) line_ += line_stride_;
    }
    return share;
  }

 private:
  const std::byte* line_;
  std::int64_t stride_;
  std::int64_t length_;
  std::int64_t line_stride_;
  std::int64_t lines_left_;
  std::int64_t size_ = 0;
  std::int64_t done_ = 0;
};

template <int Rows, int Vectors>
class Tile {
 public:
  HWY_INLINE Tile() {
    for_each([](Vector& sum, int, std::int64_t) HWY_ATTR { sum = zeros(); });
  }

  HWY_INLINE void multiply(const float* a, std::int64_t a_stride, const float* panel,
                           std::int64_t depth, PrefetchShares::Share prefetch) {
    const float* const end = a + depth;
    for (std::int64_t i = prefetch.count; i > 0; --i, prefetch.start += prefetch.stride) {
      hwy::Prefetch(prefetch.start);
      advance<kStepsPerPrefetch>(a, a_stride, panel);
    }
    while (end - a >= 4) advance<4>(a, a_stride, panel);
    while (a != end) advance<1>(a, a_stride, panel);
  }

  HWY_INLINE void add(const float* from, std::int64_t stride) {
    for_each([=](Vector& sum, int row, std::int64_t column)
                 HWY_ATTR { sum += load(from + row * stride + column); });
  }

  HWY_INLINE void finish(const Epilogue& epilogue, std::int64_t offset, std::int64_t stride) {
    if (epilogue.scale != 1) {
      const Vector scale = splat(epilogue.scale);
      for_each([=](Vector& sum, int, std::int64_t) HWY_ATTR { sum *= scale; });
    }
    if (epilogue.bias != nullptr) add(epilogue.bias, 0);
    if (epilogue.residual != nullptr) add(epilogue.residual + offset, stride);
    if (epilogue.clamps()) {
      const Vector low = splat(epilogue.low);
      const Vector high = splat(epilogue.high);
      for_each([=](Vector& sum, int, std::int64_t)
                   HWY_ATTR { sum = at_most(at_least(sum, low), high); });
    }
  }

  HWY_INLINE void write(float* to, std::int64_t stride) {
    for_each([=](Vector& sum, int row, std::int64_t column)
                 HWY_ATTR { store(sum, to + row * stride + column); });
  }

  /// Asks early for the lines that `add` or `write` will touch.
  static HWY_INLINE void request(const float* corner, std::int64_t stride) {
    MILANE_UNROLL for (int row = 0; row < Rows; ++row) {
      MILANE_UNROLL for (std::int64_t at = 0; at < Vectors * kLanes; at += kCacheLine / 4) {
        hwy::Prefetch(corner + row * stride + at);
      }
    }
  }

 private:
  template <class Function>
  HWY_INLINE void for_each(const Function& function) {
    MILANE_UNROLL for (int row = 0; row < Rows; ++row) {
      MILANE_UNROLL for (int v = 0; v < Vectors; ++v) function(sums_[row][v], row, v * kLanes);
    }
  }

  template <int Steps>
  HWY_INLINE void advance(const float*& a, std::int64_t a_stride, const float*& panel) {
    MILANE_UNROLL for (int step = 0; step < Steps; ++step) {
      std::array<Vector, Vectors> right;
      MILANE_UNROLL for (int v = 0; v < Vectors; ++v) {
        right[v] = load(panel + step * kPanelWidth + v * kLanes);
      }
      MILANE_UNROLL for (int row = 0; row < Rows; ++row) {
        const Vector left = splat(a[row * a_stride + step]);
        MILANE_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums_[row][v] = hn::MulAdd(left, right[v], sums_[row][v]);
        }
      }
    }
    a += Steps;
    panel += Steps * kPanelWidth;
  }

  std::array<std::array<Vector, Vectors>, Rows> sums_;
};

/// Computes `tiles` tiles of `Rows` rows, from row `row` on.
template <int Rows, int Vectors>
HWY_NOINLINE void multiply_tiles(const PanelProduct& p, std::int64_t row, std::int64_t tiles,
                                 PrefetchShares& prefetch) {
  for (; tiles > 0; --tiles, row += Rows) {
    const std::int64_t offset = row * p.c_stride;
    Tile<Rows, Vectors> tile;
    tile.request(p.c + offset, p.c_stride);
    if (p.epilogue != nullptr && p.epilogue->residual != nullptr) {
      tile.request(p.epilogue->residual + offset, p.c_stride);
    }
    tile.multiply(p.a + row * p.a_stride, p.a_stride, p.panel, p.depth, prefetch.next());
    if (p.accumulate) tile.add(p.c + offset, p.c_stride);
    if (p.epilogue != nullptr) tile.finish(*p.epilogue, offset, p.c_stride);
    tile.write(p.c + offset, p.c_stride);
  }
}

/// For a product whose columns fill `Vectors` whole vectors or fewer.
template <int Vectors>
void multiply_whole_vectors(const PanelProduct& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * kLanes) {
      multiply_whole_vectors<Vectors - 1>(p);
      return;
    }
  }
  static constexpr std::array kByRows = {multiply_tiles<1, Vectors>, multiply_tiles<2, Vectors>,
                                         multiply_tiles<3, Vectors>, multiply_tiles<4, Vectors>,
                                         multiply_tiles<5, Vectors>, multiply_tiles<6, Vectors>};
  const std::int64_t tiles = (p.rows + kTileRows - 1) / kTileRows;
  PrefetchShares prefetch(p.prefetch, tiles, p.depth / kStepsPerPrefetch);
  // Tiles of nearly equal height: a short last one would have too few sums to hide FMA latency.
  const std::int64_t height = p.rows >= (kTileRows - 1) * tiles ? kTileRows - 1 : p.rows / tiles;
  const std::int64_t taller = p.rows - height * tiles;
  if (taller > 0) kByRows[height](p, 0, taller, prefetch);
  if (taller < tiles) kByRows[height - 1](p, taller * (height + 1), tiles - taller, prefetch);
}

/// For a last panel that ends inside a vector: works on padded copies of the result's rows.
void multiply_ragged(const PanelProduct& p) {
  std::array<float, kTileRows * kPanelWidth> c{};
  std::array<float, kTileRows * kPanelWidth> residual{};
  std::array<float, kPanelWidth> bias{};
  const auto copy_rows = [&](const float* from, std::int64_t from_stride, float* to,
                             std::int64_t to_stride, std::int64_t rows) {
    for (std::int64_t row = 0; row < rows; ++row) {
      std::copy_n(from + row * from_stride, p.columns, to + row * to_stride);
    }
  };
  Epilogue epilogue = p.epilogue != nullptr ? *p.epilogue : Epilogue{};
  const float* const real_residual = epilogue.residual;
  if (real_residual != nullptr) epilogue.residual = residual.data();
  if (epilogue.bias != nullptr) {
    copy_rows(epilogue.bias, 0, bias.data(), 0, 1);
    epilogue.bias = bias.data();
  }
  PanelProduct part = p;
  part.c = c.data();
  part.c_stride = kPanelWidth;
  part.epilogue = &epilogue;
  part.prefetch = {};
  for (std::int64_t row = 0; row < p.rows; row += kTileRows) {
    const std::int64_t offset = row * p.c_stride;
    part.a = p.a + row * p.a_stride;
    part.rows = std::min(kTileRows, p.rows - row);
    if (p.accumulate) copy_rows(p.c + offset, p.c_stride, c.data(), kPanelWidth, part.rows);
    if (real_residual != nullptr) {
      copy_rows(real_residual + offset, p.c_stride, residual.data(), kPanelWidth, part.rows);
    }
    multiply_whole_vectors<kPanelVectors>(part);
    copy_rows(c.data(), kPanelWidth, p.c + offset, p.c_stride, part.rows);
  }
}

}  // namespace

void panel_multiply(const PanelProduct& product) {
  if (product.rows == 0) return;
  if (product.columns % kLanes == 0) {
    multiply_whole_vectors<kPanelVectors>(product);
  } else {
    multiply_ragged(product);
  }
}

std::int64_t panel_columns() { return kPanelWidth; }

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(panel_multiply);
HWY_EXPORT(panel_columns);

void multiply_panel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(panel_multiply)(product); }
std::int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_columns)(); }

}  // namespace milane::kernels::simd
#endif

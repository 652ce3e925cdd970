// Transformed filters are four times the size of the plain ones, and a small image would wait on
// main memory for them. So they are never stored: each task transforms the panel that it is about
// to use, which costs about as much as two more tiles.
#include "kernels/simd/winograd.h"

#include <algorithm>

#include "base/numbers.h"
#include "kernels/simd/blas.h"

namespace milane::kernels::simd {
namespace {

constexpr std::int64_t kPoints = 36;
// One cache line between the arrays of two points keeps them out of each other's sets.
constexpr std::int64_t kSkew = 16;
// Channels a pass: deep enough to repay loading the sums, with the filters still in level 2.
constexpr std::int64_t kChunk = 128;
constexpr std::array<float, kChunk> kPadding{};

std::int64_t tiles_along(const mil::WindowAxis& axis) { return ceil_div(axis.output, 4); }

class Winograd {
 public:
  Winograd(const Sliding& window, const float* input, const Product& product)
      : w_(window),
        input_(input),
        p_(product),
        width_(panel_width()),
        across_(tiles_along(w_.axes[2])),
        down_(tiles_along(w_.axes[1])),
        tiles_(w_.batch * down_ * across_),
        chunk_(even_part(w_.channels, kChunk, 16)),
        chunks_(ceil_div(w_.channels, chunk_)),
        // The sums of a block take at most a third of level 2.
        block_(even_part(tiles_, caches().level2 / 3 / (kPoints * width_ * 4))),
        point_stride_(block_ * chunk_ + kSkew) {}

  void run(ThreadPool& pool) {
    // The transformed input is shared through level 3, about 4 MiB at a time.
    const std::int64_t block_floats = chunks_ * kPoints * point_stride_;
    const std::int64_t blocks = ceil_div(tiles_, block_);
    const std::int64_t batch = std::min(blocks, ceil_div(1 << 20, block_floats));
    const std::int64_t panels = ceil_div(p_.columns, width_);
    float* const points = scratch(Scratch::shared, batch * block_floats);
    for (std::int64_t first = 0; first < tiles_; first += batch * block_) {
      const std::int64_t count = std::min(batch * block_, tiles_ - first);
      pool.run_ranges(count, ceil_div(512, w_.channels), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
          load_tile(first + i, points + i / block_ * block_floats + i % block_ * chunk_);
        }
      });
      pool.run(ceil_div(count, block_) * panels, [&](std::int64_t task, int) {
        const std::int64_t block = task / panels;
        compute(first + block * block_, task % panels * width_, points + block * block_floats,
                pool.size() * width_);
      });
    }
  }

 private:
  struct Place {
    std::int64_t image;
    std::int64_t y;
    std::int64_t x;
  };

  Place place_of(std::int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * 4, tile % across_ * 4};
  }

  void load_tile(std::int64_t tile, float* to) const {
    const Place place = place_of(tile);
    std::array<const float*, kPoints> pixels;
    for (std::int64_t first = 0; first < w_.channels; first += chunk_) {
      const float* image = input_ + place.image * w_.batch_stride + first;
      for (std::int64_t i = 0; i < 6; ++i) {
        const std::int64_t y = place.y + i - w_.axes[1].pad_before;
        for (std::int64_t j = 0; j < 6; ++j) {
          const std::int64_t x = place.x + j - w_.axes[2].pad_before;
          const bool inside = y >= 0 && y < w_.axes[1].input && x >= 0 && x < w_.axes[2].input;
          pixels[i * 6 + j] = inside ? image + y * w_.steps[1] + x * w_.steps[2] : kPadding.data();
        }
      }
      winograd_input(pixels, std::min(chunk_, w_.channels - first), to, point_stride_);
      to += kPoints * point_stride_;
    }
  }

  /// A quarter of one tap's filters: the share that one of a pass's 36 products prefetches.
  Prefetch upcoming(std::int64_t column, std::int64_t first, std::int64_t point) const {
    if (column >= p_.columns) return {};
    const std::int64_t quarter = std::min(chunk_, w_.channels - first) / 4;
    return p_.right_region({}, column, point / 4 * w_.channels + first + point % 4 * quarter,
                           quarter);
  }

  /// One panel of output channels for one block of tiles. This thread's next panel is likely to
  /// be `leap` columns on.
  void compute(std::int64_t first_tile, std::int64_t column, const float* points,
               std::int64_t leap) const {
    const std::int64_t sum_stride = block_ * width_ + kSkew;
    const std::int64_t filter_stride = chunk_ * width_ + kSkew;
    float* const sums = scratch(Scratch::task, kPoints * sum_stride + (6 + 9) * filter_stride);
    float* const filters = sums + kPoints * sum_stride;
    PanelProduct part{.a_stride = chunk_, .c_stride = width_};
    part.rows = std::min(block_, tiles_ - first_tile);
    part.columns = std::min(width_, p_.columns - column);
    for (std::int64_t first = 0; first < w_.channels; first += chunk_) {
      part.depth = std::min(chunk_, w_.channels - first);
      part.accumulate = first > 0;
      const bool last = first + part.depth == w_.channels;
      std::array<const float*, 9> taps;
      for (std::int64_t tap = 0; tap < 9; ++tap) {
        taps[tap] = p_.right_panel({}, column, tap * w_.channels + first, part.depth,
                                   filters + (6 + tap) * filter_stride);
      }
      for (int point = 0; point < kPoints; ++point, points += point_stride_) {
        if (point % 6 == 0) {
          winograd_filter(taps, point / 6, part.depth * width_, filters, filter_stride);
        }
        part.a = points;
        part.panel = filters + point % 6 * filter_stride;
        part.c = sums + point * sum_stride;
        part.prefetch =
            last ? upcoming(column + leap, 0, point) : upcoming(column, first + chunk_, point);
        multiply_panel(part);
      }
    }
    for (std::int64_t i = 0; i < part.rows; ++i) {
      store_tile(first_tile + i, column, part.columns, sums + i * width_, sum_stride);
    }
  }

  void store_tile(std::int64_t index, std::int64_t column, std::int64_t columns, const float* sums,
                  std::int64_t stride) const {
    const Place place = place_of(index);
    const std::int64_t height = w_.axes[1].output;
    const std::int64_t width = w_.axes[2].output;
    const std::int64_t offset =
        ((place.image * height + place.y) * width + place.x) * p_.c_stride + column;
    const OutputTile tile{p_.c + offset, width * p_.c_stride, p_.c_stride,
                          std::min<std::int64_t>(4, height - place.y),
                          std::min<std::int64_t>(4, width - place.x)};
    winograd_output(sums, stride, columns, p_.epilogue.at(offset, column), tile);
    if (p_.epilogue.activation == Operation::identity) return;
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      finish_block({.activation = p_.epilogue.activation}, tile.corner + row * tile.row_stride,
                   tile.pixel_stride, tile.columns, columns);
    }
  }

  const Sliding& w_;
  const float* input_;
  const Product& p_;
  std::int64_t width_;
  std::int64_t across_;
  std::int64_t down_;
  std::int64_t tiles_;
  std::int64_t chunk_;
  std::int64_t chunks_;
  std::int64_t block_;  // Tiles a task.
  std::int64_t point_stride_;
};

}  // namespace

bool suits_winograd(const Sliding& window, std::int64_t out_channels) {
  const auto& [deep, high, wide] = window.axes;
  const auto plain = [](const mil::WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  // With fewer channels the transforms cost more than they save.
  const auto enough = [](std::int64_t channels) { return channels >= 32 && channels % 16 == 0; };
  if (window.transposed || window.groups != 1 || !plain(high) || !plain(wide)) return false;
  if (deep.input != 1 || deep.output != 1 || deep.kernel != 1 || deep.pad_before != 0) return false;
  if (!enough(window.channels) || !enough(out_channels) || has_blas()) return false;
  // Tiles that overhang the image are paid in full, and the filters' transform as two tiles.
  const std::int64_t tiles = window.batch * tiles_along(high) * tiles_along(wide);
  return (tiles + 2) * kPoints < window.pixels() * 9 * 3 / 4;
}

void convolve_winograd(const Sliding& window, const float* input, const Product& product,
                       ThreadPool& pool) {
  Winograd(window, input, product).run(pool);
}

}  // namespace milane::kernels::simd

#include "kernels/simd/thin.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/thin_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

/// c = a * columns^T, where each column is a row of `depth` floats.
struct Dots {
  const float* a;
  std::int64_t a_stride;
  const float* columns;
  std::int64_t depth;
  float* c;
  std::int64_t c_stride;
};

template <int Rows, int Columns>
HWY_INLINE void dot_tile(const Dots& d, std::int64_t row, std::int64_t column) {
  std::array<std::array<Vector, Columns>, Rows> sums;
  MILANE_UNROLL for (auto& line : sums) line.fill(zeros());
  const auto step = [&](std::int64_t at, const auto& read) HWY_ATTR {
    std::array<Vector, Columns> right;
    MILANE_UNROLL for (int j = 0; j < Columns; ++j) {
      right[j] = read(d.columns + (column + j) * d.depth + at);
    }
    MILANE_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vector left = read(d.a + (row + i) * d.a_stride + at);
      MILANE_UNROLL for (int j = 0; j < Columns; ++j) {
        sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]);
      }
    }
  };
  std::int64_t at = 0;
  for (; at + kLanes <= d.depth; at += kLanes) {
    step(at, [](const float* from) HWY_ATTR { return load(from); });
  }
  if (const std::int64_t rest = d.depth - at; rest > 0) {
    step(at, [=](const float* from) HWY_ATTR { return load_first(from, rest); });
  }
  MILANE_UNROLL for (int i = 0; i < Rows; ++i) {
    MILANE_UNROLL for (int j = 0; j < Columns; ++j) {
      d.c[(row + i) * d.c_stride + column + j] = sum_of_lanes(sums[i][j]);
    }
  }
}

/// Two columns at a time: with kTileRows rows, that is the tile which 16 registers hold.
template <int Rows>
HWY_NOINLINE void dot_rows(const Dots& d, std::int64_t row, std::int64_t columns) {
  std::int64_t column = 0;
  for (; column + 2 <= columns; column += 2) dot_tile<Rows, 2>(d, row, column);
  if (column < columns) dot_tile<Rows, 1>(d, row, column);
}

}  // namespace

void thin_rows(const Product& p, const BatchItem& item, std::int64_t begin, std::int64_t end) {
  // Rows that have to be gathered take half of level 1.
  const std::int64_t tiles = std::max<std::int64_t>(1, caches().level1 / 8 / p.depth / kTileRows);
  const std::int64_t strip = tiles * kTileRows;
  float* const columns =
      scratch(Scratch::task, (p.columns + std::max(strip, kPanelWidth)) * p.depth);
  float* const buffer = columns + p.columns * p.depth;
  const Strided right = p.packed != nullptr
                            ? Strided{p.right_panel(item, 0, 0, p.depth, buffer), kPanelWidth}
                            : p.b.moved(item.b);
  load_block(right.transposed(), p.columns, p.depth, columns, p.depth);
  for (std::int64_t first = begin; first < end; first += strip) {
    const std::int64_t rows = std::min(strip, end - first);
    Dots dots{buffer, p.depth, columns, p.depth, p.c + item.c + first * p.c_stride, p.c_stride};
    if (p.has_plain_rows()) {
      dots.a = p.a.moved(item.a).at(first, 0).floats();
      dots.a_stride = p.a.row_stride;
    } else {
      p.load_left(item, first, rows, 0, p.depth, buffer, p.depth);
    }
    std::int64_t row = 0;
    for (; row + kTileRows <= rows; row += kTileRows) dot_rows<kTileRows>(dots, row, p.columns);
    for (; row < rows; ++row) dot_rows<1>(dots, row, p.columns);
  }
  const std::int64_t offset = item.c + begin * p.c_stride;
  finish_block(p.epilogue.at(offset, item.bias), p.c + offset, p.c_stride, end - begin, p.columns);
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(thin_rows);

bool is_thin(const Product& product) {
  // Adding up a dot product's lanes costs about as much as eight steps of a panel.
  return product.columns <= std::min<std::int64_t>(8, panel_width() / 2) &&
         product.depth >= 8 * product.columns && product.rows > kFewRows;
}

void multiply_thin(const Product& product, ThreadPool& pool) {
  // Enough rows to repay arranging the columns, and handing the task to a thread.
  const std::int64_t part =
      round_up(std::max<std::int64_t>(96, (1 << 16) / product.depth), kTileRows);
  const std::int64_t parts = ceil_div(product.rows, part);
  const auto run = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t first = task % parts * part;
      HWY_DYNAMIC_DISPATCH(thin_rows)
      (product, product.item(task / parts), first, std::min(first + part, product.rows));
    }
  };
  pool.run_ranges(product.items() * parts, part / product.rows, run);
}

}  // namespace milane::kernels::simd
#endif

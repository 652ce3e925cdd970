// Blocking for the caches and the threads. A task owns a block of the result. For each slice of
// the depth, its rows of `a` stay in level 2 while one panel after another passes through level 1,
// the next being prefetched meanwhile.
#include "kernels/simd/matmul.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/numbers.h"
#include "kernels/simd/blas.h"
#include "kernels/simd/machine.h"
#include "kernels/simd/thin.h"

namespace milane::kernels::simd {
namespace {

constexpr std::int64_t kFloatBytes = sizeof(float);
constexpr std::int64_t kFloatsPerLine = kCacheLine / kFloatBytes;
// About ten microseconds of multiply-adds: less is not worth handing to another thread.
constexpr std::int64_t kLeastWork = 1 << 18;

void activate_block(Operation activation, float* c, std::int64_t c_stride, std::int64_t rows,
                    std::int64_t columns) {
  if (activation == Operation::identity) return;
  if (c_stride == columns) columns *= std::exchange(rows, 1);
  for (std::int64_t row = 0; row < rows; ++row) {
    apply_in_place(activation, c + row * c_stride, columns);
  }
}

class Multiplication {
 public:
  Multiplication(const Product& product, int threads)
      : p_(product), width_(panel_width()), few_rows_(p_.packed != nullptr && p_.rows <= kFewRows) {
    // A panel takes most of level 1, unless that is too shallow to repay loading and storing the
    // result's tile; the rows of `a` take half of level 2.
    const std::int64_t fitting = caches().level1 * 3 / 4 / kFloatBytes / width_;
    depth_ =
        few_rows_ ? p_.depth : even_part(p_.depth, std::clamp<std::int64_t>(fitting, 256, 512), 16);
    const std::int64_t most_rows = caches().level2 / 2 / kFloatBytes / std::min(depth_, p_.depth);
    split(threads, std::max(most_rows, kTileRows));
  }

  std::int64_t tasks() const { return p_.items() * row_blocks_ * column_blocks_; }
  /// How many tasks make up enough work to hand out.
  std::int64_t grain() const {
    return ceil_div(kLeastWork, std::max(rows_, kTileRows) * columns_ * p_.depth);
  }

  void run(std::int64_t task) const {
    const std::int64_t blocks = row_blocks_ * column_blocks_;
    Block block{p_.item(task / blocks)};
    block.row = task % blocks / column_blocks_ * rows_;
    block.column = task % column_blocks_ * columns_;
    block.rows = std::min(rows_, p_.rows - block.row);
    block.columns = std::min(columns_, p_.columns - block.column);
    const std::int64_t offset = block.item.c + block.row * p_.c_stride + block.column;
    block.c = p_.c + offset;
    block.epilogue = p_.epilogue.at(offset, block.item.bias + block.column);
    if (few_rows_) {
      stream_weights(block);
      return;
    }
    for (std::int64_t first = 0; first < p_.depth; first += depth_) add_slice(block, first);
    activate_block(p_.epilogue.activation, block.c, p_.c_stride, block.rows, block.columns);
  }

 private:
  struct Block {
    BatchItem item;
    std::int64_t row = 0;
    std::int64_t column = 0;
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    float* c = nullptr;
    Epilogue epilogue;
  };

  /// Chooses the blocks. Every row block reads all of `b` and every column block all of `a`, so
  /// to occupy the threads it cuts whichever side is longer.
  void split(int threads, std::int64_t most_rows) {
    const std::int64_t panels = ceil_div(p_.columns, width_);
    const std::int64_t tiles = ceil_div(p_.rows, kTileRows);
    const std::int64_t work = std::max(p_.rows, kTileRows) * p_.columns * p_.depth;
    // Two tasks a thread let a thread that starts late do less.
    const std::int64_t wanted = std::min<std::int64_t>(
        threads > 1 ? ceil_div(2 * threads, p_.items()) : 1, ceil_div(work, kLeastWork));
    std::int64_t down = std::min(tiles, ceil_div(p_.rows, most_rows));
    std::int64_t across = 1;
    while (down * across < wanted || (p_.items() * down * across % threads != 0 && wanted > 1)) {
      const bool wide = panels / across * width_ >= p_.rows / down;
      if (across < panels && (wide || down >= tiles)) {
        ++across;
      } else if (down < tiles) {
        ++down;
      } else {
        break;
      }
    }
    rows_ = ceil_div(tiles, down) * kTileRows;
    columns_ = ceil_div(panels, across) * width_;
    row_blocks_ = ceil_div(p_.rows, rows_);
    column_blocks_ = ceil_div(p_.columns, columns_);
  }

  /// Whether the kernel can read `a` where it lies. Rows whose distance is a multiple of 1 KiB
  /// would crowd a few cache sets, which matters if many panels pass over them.
  bool reads_in_place(const Block& block, std::int64_t depth) const {
    if (!p_.has_plain_rows()) return false;
    const bool crowded = p_.a.row_stride % 256 == 0 && p_.a.row_stride > depth;
    return few_rows_ || !crowded || block.columns < 8 * width_;
  }

  /// A product with the left operand filled in. `buffer` gets room for a panel.
  PanelProduct prepare(const Block& block, std::int64_t first, float*& buffer) const {
    PanelProduct part{.c_stride = p_.c_stride, .rows = block.rows};
    part.depth = std::min(depth_, p_.depth - first);
    // An odd number of lines from row to row spreads the rows over all cache sets.
    const std::int64_t stride = (ceil_div(part.depth, kFloatsPerLine) | 1) * kFloatsPerLine;
    const std::int64_t panel_floats = few_rows_ ? 0 : depth_ * width_;
    buffer = scratch(Scratch::task, panel_floats + block.rows * stride);
    if (reads_in_place(block, part.depth)) {
      part.a = p_.a.moved(block.item.a).at(block.row, first).floats();
      part.a_stride = p_.a.row_stride;
    } else {
      p_.load_left(block.item, block.row, block.rows, first, part.depth, buffer + panel_floats,
                   stride);
      part.a = buffer + panel_floats;
      part.a_stride = stride;
    }
    return part;
  }

  void stream_weights(const Block& block) const {
    float* buffer = nullptr;
    PanelProduct part = prepare(block, 0, buffer);
    for (std::int64_t column = 0; column < block.columns; column += width_) {
      part.c = block.c + column;
      part.columns = std::min(width_, block.columns - column);
      multiply_encoded(part, p_.packed->panel(block.item.b, block.column + column));
    }
    finish_block(block.epilogue, block.c, p_.c_stride, block.rows, block.columns);
  }

  void add_slice(const Block& block, std::int64_t first) const {
    float* buffer = nullptr;
    PanelProduct part = prepare(block, first, buffer);
    part.accumulate = first > 0;
    const bool last = first + part.depth == p_.depth;
    for (std::int64_t column = 0; column < block.columns; column += width_) {
      part.c = block.c + column;
      part.columns = std::min(width_, block.columns - column);
      const std::int64_t at = block.column + column;
      part.panel = p_.right_panel(block.item, at, first, part.depth, buffer);
      if (column + width_ < block.columns) {
        part.prefetch = panel_region(block, at + width_, first);
      } else {
        part.prefetch = last ? Prefetch{} : panel_region(block, block.column, first + depth_);
      }
      const Epilogue epilogue = block.epilogue.at(column, column);
      part.epilogue = last ? &epilogue : nullptr;
      multiply_panel(part);
    }
  }

  Prefetch panel_region(const Block& block, std::int64_t column, std::int64_t first) const {
    return p_.right_region(block.item, column, first, std::min(depth_, p_.depth - first));
  }

  const Product& p_;
  std::int64_t width_;
  bool few_rows_;
  // The size of a block, and their number.
  std::int64_t depth_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t row_blocks_ = 0;
  std::int64_t column_blocks_ = 0;
};

}  // namespace

void Product::load_left(const BatchItem& item, std::int64_t row, std::int64_t count,
                        std::int64_t first, std::int64_t length, float* to,
                        std::int64_t to_stride) const {
  if (source != nullptr) {
    source->load(item.a, row, count, first, length, to, to_stride);
  } else {
    load_block(a.moved(item.a).at(row, first), count, length, to, to_stride);
  }
}

const float* Product::right_panel(const BatchItem& item, std::int64_t column, std::int64_t first,
                                  std::int64_t length, float* buffer) const {
  if (packed != nullptr) return packed->floats(item.b, column, first, length, buffer);
  load_panels(b.moved(item.b).at(first, column), length, std::min(panel_width(), columns - column),
              buffer);
  return buffer;
}

Prefetch Product::right_region(const BatchItem& item, std::int64_t column, std::int64_t first,
                               std::int64_t length) const {
  if (packed != nullptr) return packed->region(item.b, column, first, length);
  const std::int64_t size = bits_of(b.dtype) / 8;
  const std::int64_t width = std::min(panel_width(), columns - column);
  const auto* start = static_cast<const std::byte*>(b.moved(item.b).at(first, column).data);
  if (b.column_stride == 1) {
    return {start, ceil_div(width * size, kCacheLine), length, b.row_stride * size};
  }
  if (b.row_stride != 1) return {};
  return {start, ceil_div(length * size, kCacheLine), width, b.column_stride * size};
}

void multiply(const Product& product, ThreadPool& pool) {
  if (product.rows == 0 || product.columns == 0 || multiply_with_blas(product, pool)) return;
  if (is_thin(product)) {
    multiply_thin(product, pool);
    return;
  }
  const Multiplication work(product, pool.size());
  pool.run_ranges(work.tasks(), work.grain(), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) work.run(task);
  });
}

void finish_block(const Epilogue& epilogue, float* c, std::int64_t c_stride, std::int64_t rows,
                  std::int64_t columns) {
  // Rows that lie end to end are one row, unless a bias tells their columns apart.
  const bool one_bias = columns == 1;
  if (c_stride == columns && (one_bias || epilogue.bias == nullptr)) {
    columns *= std::exchange(rows, 1);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    float* const line = c + row * c_stride;
    const auto combine = [&](Operation operation, const float* other, bool scalar) {
      const std::array<Operand, 2> operands{{{line}, {other, scalar}}};
      apply(operation, operands.data(), line, columns);
    };
    if (epilogue.scale != 1) combine(Operation::multiply, &epilogue.scale, true);
    if (epilogue.bias != nullptr) combine(Operation::add, epilogue.bias, one_bias);
    if (epilogue.residual != nullptr) {
      combine(Operation::add, epilogue.residual + row * c_stride, false);
    }
    if (epilogue.clamps()) {
      combine(Operation::maximum, &epilogue.low, true);
      combine(Operation::minimum, &epilogue.high, true);
    }
  }
  activate_block(epilogue.activation, c, c_stride, rows, columns);
}

}  // namespace milane::kernels::simd

#include "kernels/simd/loops.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/simd/machine.h"

namespace milane::kernels::simd {

Loops::Loops(const Shape& shape, const std::vector<Shape>& strides, std::size_t least)
    : steps(strides.size()) {
  std::vector<std::size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
    return std::abs(strides[0][a]) > std::abs(strides[0][b]);
  });
  for (const std::size_t axis : order) {
    if (shape[axis] == 1) continue;
    bool merges = !lengths.empty();
    for (std::size_t i = 0; merges && i < steps.size(); ++i) {
      merges = steps[i].back() == strides[i][axis] * shape[axis];
    }
    if (merges) {
      lengths.back() *= shape[axis];
    } else {
      lengths.push_back(shape[axis]);
    }
    for (std::size_t i = 0; i < steps.size(); ++i) {
      steps[i].resize(lengths.size());
      steps[i].back() = strides[i][axis];
    }
  }
  const std::size_t missing = least - std::min(least, lengths.size());
  lengths.insert(lengths.begin(), missing, 1);
  for (Shape& array : steps) array.insert(array.begin(), missing, 0);
}

Blocks::Blocks(const Shape& lengths, std::int64_t elements, std::int64_t most_columns)
    : all_rows_(lengths[lengths.size() - 2]),
      all_columns_(lengths.back()),
      columns_(std::min(all_columns_, even_part(all_columns_, most_columns, 16))),
      rows_(std::clamp<std::int64_t>(elements / columns_, 1, all_rows_)),
      across_(ceil_div(all_columns_, columns_)),
      down_(ceil_div(all_rows_, rows_)),
      count_(product(lengths, 0, lengths.size() - 2) * down_ * across_) {}

std::int64_t Blocks::grain(std::int64_t elements) const {
  return ceil_div(elements, rows_ * columns_);
}

Blocks::Block Blocks::operator[](std::int64_t index) const {
  const std::int64_t row = index / across_ % down_ * rows_;
  const std::int64_t column = index % across_ * columns_;
  return {index / across_ / down_, row, column, std::min(rows_, all_rows_ - row),
          std::min(columns_, all_columns_ - column)};
}

}  // namespace milane::kernels::simd

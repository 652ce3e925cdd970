#pragma once

#include <cstdint>
#include <vector>

#include "milane/tensor.h"

namespace milane::kernels::simd {

/// The loop nest that walks several strided arrays of one shape together.
struct Loops {
  /// Orders the axes as the first array has them in memory, and merges those that every array
  /// steps through as one. Leaves at least `least` axes.
  Loops(const Shape& shape, const std::vector<Shape>& strides, std::size_t least);

  /// Where `array` is at step `index` of all but the last `inner` loops.
  std::int64_t offset(std::size_t array, std::int64_t index, std::size_t inner) const {
    std::int64_t result = 0;
    for (std::size_t axis = lengths.size() - inner; axis-- > 0 && index > 0;) {
      result += index % lengths[axis] * steps[array][axis];
      index /= lengths[axis];
    }
    return result;
  }

  Shape lengths;
  std::vector<Shape> steps;  ///< For each array, in elements.
};

/// The last two loops of a nest, cut into blocks that are numbered across the whole nest.
class Blocks {
 public:
  struct Block {
    std::int64_t plane;
    std::int64_t row;
    std::int64_t column;
    std::int64_t rows;
    std::int64_t columns;
  };

  /// Blocks hold at most `elements`, in rows of at most `most_columns`.
  Blocks(const Shape& lengths, std::int64_t elements, std::int64_t most_columns);

  std::int64_t count() const { return count_; }
  /// The number of blocks that are worth handing to a thread.
  std::int64_t grain(std::int64_t elements) const;
  Block operator[](std::int64_t index) const;

 private:
  std::int64_t all_rows_;
  std::int64_t all_columns_;
  std::int64_t columns_;
  std::int64_t rows_;
  std::int64_t across_;
  std::int64_t down_;
  std::int64_t count_;
};

}  // namespace milane::kernels::simd

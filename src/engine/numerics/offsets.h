#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "milane/tensor.h"

namespace milane::engine::numerics {

/// Where the elements of one axis of a matrix lie. A table says what strides cannot, such as the
/// taps of a convolution, so no operand has to be rearranged.
class Offsets {
 public:
  /// One element, at `start`.
  explicit Offsets(std::int64_t start = 0) : values_{start} {}

  /// Adds an inner axis: each element becomes one for each of `indices`, times `stride`.
  Offsets by(std::span<const std::int64_t> indices, std::int64_t stride) const;
  /// The same for the indices below `count`.
  Offsets by(std::int64_t count, std::int64_t stride) const;
  /// The same for several axes, outermost first.
  Offsets by(const Shape& counts, const Shape& strides) const;

  std::int64_t size() const { return static_cast<std::int64_t>(values_.size()); }
  std::int64_t operator[](std::int64_t index) const { return values_[index]; }
  std::span<const std::int64_t> values() const { return values_; }
  bool is_contiguous() const { return contiguous_; }

 private:
  std::vector<std::int64_t> values_;
  bool contiguous_ = true;
};

/// Element k of line i is `data[lines[i] + depth[k]]`.
struct Matrix {
  const Half* data;
  const Offsets& lines;
  const Offsets& depth;
};

}  // namespace milane::engine::numerics

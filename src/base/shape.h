#pragma once

#include <cstddef>
#include <cstdint>

#include "milane/tensor.h"

namespace milane {

/// Counts a negative axis from the end. Throws if it is outside the rank.
int normalize_axis(std::int64_t axis, std::size_t rank);

/// Row-major strides, in elements.
Shape strides_of(const Shape& shape);

/// The product of the axes from `begin` up to, but not including, `end`.
std::int64_t product(const Shape& shape, std::size_t begin, std::size_t end);

/// NumPy's broadcast. An unknown axis is taken to fit. Throws if the shapes do not.
Shape broadcast(const Shape& a, const Shape& b);

/// Strides, in elements, that read a packed `shape` as if it had been broadcast to `target`.
Shape broadcast_strides(const Shape& shape, const Shape& target);

/// The same rank, and the same length wherever both are known.
bool compatible(const Shape& a, const Shape& b);

/// Steps `index` through `shape` in row-major order; false once it wraps round to zeros.
inline bool advance(Shape& index, const Shape& shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace milane

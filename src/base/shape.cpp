#include "base/shape.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"

namespace milane {

std::int64_t element_count(const Shape& shape) {
  // Zeros are left out of the checked product, so that the strides of an empty tensor fit too.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t length : shape) {
    if (length < 0) fail("the shape {} is not static", to_string(shape));
    empty = empty || length == 0;
    count = checked_multiply(count, std::max<std::int64_t>(length, 1));
  }
  return empty ? 0 : count;
}

std::size_t byte_count(DType dtype, const Shape& shape) {
  return ceil_div(checked_multiply(element_count(shape), bits_of(dtype)), 8);
}

bool is_static(const Shape& shape) {
  return std::ranges::all_of(shape, [](std::int64_t length) { return length >= 0; });
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t length : shape) {
    if (text.size() > 1) text += ", ";
    text += length == kUnknown ? "?" : std::to_string(length);
  }
  return text + "]";
}

int normalize_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is outside a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = checked_multiply(strides[axis], shape[axis]);
  }
  return strides;
}

std::int64_t product(const Shape& shape, std::size_t begin, std::size_t end) {
  std::int64_t count = 1;
  for (std::size_t axis = begin; axis < end; ++axis)
    count = checked_multiply(count, shape.at(axis));
  return count;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    std::int64_t& length = result[result.size() - shorter.size() + i];
    const std::int64_t other = shorter[i];
    if (other == 1 || other == length) continue;
    if (length == 1 || length == kUnknown) {
      length = other;
    } else if (other != kUnknown) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  if (broadcast(shape, target) != target) {
    fail("the shape {} does not broadcast to {}", to_string(shape), to_string(target));
  }
  const Shape packed = strides_of(shape);
  Shape strides(target.size(), 0);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) strides[target.size() - shape.size() + i] = packed[i];
  }
  return strides;
}

bool compatible(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](std::int64_t x, std::int64_t y) {
    return x == y || x == kUnknown || y == kUnknown;
  });
}

}  // namespace milane

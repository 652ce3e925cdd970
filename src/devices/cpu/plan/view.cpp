#include "devices/cpu/plan/view.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "base/shape.h"

namespace milane::devices::cpu {

Order row_major(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order channels_last(int rank) {
  Order order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

View View::dense(int storage, DType dtype, const Shape& shape, const Order& order) {
  View view{storage, 0, dtype, shape, Shape(shape.size())};
  std::int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.strides[*axis] = stride;
    stride *= std::max<std::int64_t>(shape[*axis], 1);
  }
  return view;
}

Order View::order() const {
  Shape keys(shape.size());
  std::int64_t previous = INT64_MAX;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != 0) previous = std::abs(strides[axis]);
    keys[axis] = previous;
  }
  Order axes = row_major(rank());
  std::ranges::sort(axes, {}, [&](std::int64_t axis) { return std::pair(-keys[axis], axis); });
  return axes;
}

bool View::is_dense(const Order& order) const {
  View packed = dense(storage, dtype, shape, order);
  packed.offset = offset;
  return same_elements(packed);
}

bool View::same_elements(const View& other) const {
  if (storage != other.storage || offset != other.offset || shape != other.shape) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

View View::transposed(const Shape& permutation) const {
  View view = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    view.shape[axis] = shape[permutation[axis]];
    view.strides[axis] = strides[permutation[axis]];
  }
  return view;
}

View View::flipped() const {
  Shape permutation = row_major(rank());
  std::swap(permutation.end()[-2], permutation.back());
  return transposed(permutation);
}

View View::sliced(int axis, const mil::AxisSlice& slice) const {
  View view = *this;
  if (slice.count > 0) view.offset += slice.begin * strides[axis];
  if (slice.count > 1) view.strides[axis] *= slice.stride;
  view.shape[axis] = slice.count;
  if (slice.squeezed) {
    view.shape.erase(view.shape.begin() + axis);
    view.strides.erase(view.strides.begin() + axis);
  }
  return view;
}

View View::sliced(const mil::Slice& slice) const {
  View view = *this;
  for (int axis = rank() - 1; axis >= 0; --axis) view = view.sliced(axis, slice[axis]);
  return view;
}

View View::broadcast_to(const Shape& target) const {
  View view{storage, offset, dtype, target, Shape(target.size(), 0)};
  for (int back = 1; back <= rank(); ++back) {
    if (shape.end()[-back] != 1) view.strides.end()[-back] = strides.end()[-back];
  }
  return view;
}

std::optional<View> View::reshaped(const Shape& target) const {
  View view{storage, offset, dtype, target, Shape(target.size(), 1)};
  if (size() == 0) return view;
  // From the inside out, new axes use up a run of old ones that step as one.
  int old = rank();
  std::int64_t left = 1;
  std::int64_t stride = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    while (left % target[axis] != 0) {
      if (shape[--old] == 1) continue;
      if (left == 1) stride = strides[old];
      if (strides[old] != stride * left) return std::nullopt;
      left *= shape[old];
    }
    view.strides[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return view;
}

Shape View::positions(int axes) const {
  const Shape outer(shape.begin(), shape.begin() + axes);
  Shape index(axes, 0);
  Shape offsets;
  do {
    offsets.push_back(
        std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0}));
  } while (advance(index, outer));
  return offsets;
}

}  // namespace milane::devices::cpu

#pragma once

// Data movement for any dtype of whole bytes: a slice, transpose or repeat is a view, copied.

#include <cstdint>

#include "mil/slicing.h"
#include "milane/tensor.h"

namespace milane::kernels {

/// Some of a tensor's elements: the one at index `i` of `shape` is number `offset + i · strides`.
struct StridedView {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;

  static StridedView whole(const Shape& shape);
  /// Squeezed axes stay, with length 1.
  static StridedView of(const Shape& shape, const mil::Slice& slice);
  StridedView sliced(int axis, const mil::AxisSlice& slice) const;
  StridedView permuted(const Shape& perm) const;
  /// With a new axis before `axis`, along which the elements repeat.
  StridedView repeated(int axis, std::int64_t count) const;
};

/// The views have one shape, and the tensors one dtype.
void copy_strided(const Tensor& source, const StridedView& from, Tensor& target,
                  const StridedView& to);

/// The view's elements as a new tensor of `shape`, which has as many.
Tensor read_strided(const Tensor& source, const StridedView& from, Shape shape);

}  // namespace milane::kernels

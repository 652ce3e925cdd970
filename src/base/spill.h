#pragma once

#include "base/file.h"
#include "milane/tensor.h"

namespace milane {

/// An aligned, read-only copy of `bytes` that lies in a nameless temporary file, so that
/// `release_pages` can drop it. For weights that a program holds on to after a device has packed
/// them. A small tensor, or one that finds no room on disk, is copied to memory.
Tensor spill(DType dtype, const Shape& shape, Bytes bytes);
inline Tensor spill(const Tensor& tensor) {
  return spill(tensor.dtype(), tensor.shape(), tensor.bytes());
}

}  // namespace milane

#pragma once

#include "base/thread_pool.h"
#include "kernels/simd/loops.h"
#include "milane/tensor.h"

namespace milane::kernels::simd {

/// The type and the strides, in elements, of an array in memory.
struct Arrangement {
  DType dtype = DType::fp32;
  Shape strides;
};

/// A copy between two arrangements of one shape, which is not empty: a transpose, a slice, a
/// broadcast or a conversion. The types are of whole bytes, and equal unless both are floats.
class Copy {
 public:
  Copy(const Shape& shape, const Arrangement& from, const Arrangement& to);

  void run(const void* from, void* to, ThreadPool& pool) const;

 private:
  void copy_block(const Blocks::Block& block, const std::byte* from, std::byte* to) const;

  DType from_;
  DType to_;
  Loops loops_;
  Blocks blocks_;
};

}  // namespace milane::kernels::simd

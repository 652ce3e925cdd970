#include "kernels/simd/copy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/simd/block.h"

namespace milane::kernels::simd {
namespace {

constexpr std::size_t kTarget = 0;
constexpr std::size_t kSource = 1;
// A block of both arrays fits level 1; a thread is given at least 128 KiB.
constexpr std::int64_t kCopyBlock = 4096;
constexpr std::int64_t kCopyGrain = 1 << 15;

/// Moves the source's contiguous axis next to the target's, so that a transposition reads and
/// writes whole lines.
Loops copy_loops(const Shape& shape, const Shape& from, const Shape& to) {
  Loops loops(shape, {to, from}, 2);
  const Shape& source = loops.steps[kSource];
  const auto axis = std::ranges::find(source, 1) - source.begin();
  const auto second_last = std::ssize(source) - 2;
  if (axis < second_last) {
    std::swap(loops.lengths[axis], loops.lengths[second_last]);
    for (Shape& steps : loops.steps) std::swap(steps[axis], steps[second_last]);
  }
  return loops;
}

Strided plane_of(const Loops& loops, std::size_t array, const void* data, DType dtype,
                 const Blocks::Block& block) {
  const Shape& steps = loops.steps[array];
  const Strided plane{data, steps[steps.size() - 2], steps.back(), dtype};
  return plane.moved(loops.offset(array, block.plane, 2) + block.row * plane.row_stride +
                     block.column * plane.column_stride);
}

template <std::size_t Size>
void copy_line(const std::byte* from, std::int64_t from_stride, std::byte* to,
               std::int64_t to_stride, std::int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * Size);
    return;
  }
  constexpr auto kSize = static_cast<std::int64_t>(Size);
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * kSize, from + i * from_stride * kSize, Size);
  }
}

void copy_same_type(const Strided& from, const Strided& to, std::int64_t rows,
                    std::int64_t columns) {
  const int size = bits_of(from.dtype) / 8;
  const auto line = size == 1   ? copy_line<1>
                    : size == 2 ? copy_line<2>
                    : size == 4 ? copy_line<4>
                                : copy_line<8>;
  const auto* source = static_cast<const std::byte*>(from.data);
  auto* target = static_cast<std::byte*>(const_cast<void*>(to.data));
  for (std::int64_t row = 0; row < rows; ++row) {
    line(source + row * from.row_stride * size, from.column_stride,
         target + row * to.row_stride * size, to.column_stride, columns);
  }
}

}  // namespace

Copy::Copy(const Shape& shape, const Arrangement& from, const Arrangement& to)
    : from_(from.dtype),
      to_(to.dtype),
      loops_(copy_loops(shape, from.strides, to.strides)),
      blocks_(loops_.lengths, kCopyBlock, loops_.steps[kSource].end()[-2] == 1 ? 64 : kCopyBlock) {}

void Copy::run(const void* from, void* to, ThreadPool& pool) const {
  pool.run_ranges(
      blocks_.count(), blocks_.grain(kCopyGrain), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
          copy_block(blocks_[i], static_cast<const std::byte*>(from), static_cast<std::byte*>(to));
        }
      });
}

void Copy::copy_block(const Blocks::Block& block, const std::byte* from, std::byte* to) const {
  Strided source = plane_of(loops_, kSource, from, from_, block);
  const Strided target = plane_of(loops_, kTarget, to, to_, block);
  const bool whole_rows = target.column_stride == 1 || block.columns == 1;
  if (whole_rows && (to_ == DType::fp32 || to_ == DType::int32)) {
    if (to_ == DType::int32) source.dtype = DType::fp32;  // Only the bits move.
    load_block(source, block.rows, block.columns,
               static_cast<float*>(const_cast<void*>(target.data)), target.row_stride);
  } else if (from_ == to_) {
    copy_same_type(source, target, block.rows, block.columns);
  } else {
    std::array<float, kCopyBlock> wide;
    std::array<Half, kCopyBlock> narrow;
    Strided converted{wide.data(), block.columns, 1, to_};
    load_block(source, block.rows, block.columns, wide.data(), block.columns);
    if (to_ != DType::fp32) {
      store_row(wide.data(), block.rows * block.columns, to_, narrow.data());
      converted.data = narrow.data();
    }
    copy_same_type(converted, target, block.rows, block.columns);
  }
}

}  // namespace milane::kernels::simd

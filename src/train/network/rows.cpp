#include "train/network/rows.h"

#include "base/numbers.h"
#include "kernels/simd/machine.h"
#include "kernels/simd/update.h"

namespace milane::training {
namespace {

namespace simd = kernels::simd;

void each_row(const BufferRows& rows, ThreadPool& pool, FunctionRef<void(std::int64_t)> visit) {
  constexpr std::int64_t kElementsPerTask = 1 << 16;
  pool.run_ranges(rows.count(), ceil_div(kElementsPerTask, rows.width()),
                  [&](std::int64_t begin, std::int64_t end) {
                    for (std::int64_t row = begin; row < end; ++row) visit(row);
                  });
}

}  // namespace

std::byte* BufferRows::operator[](std::int64_t row) const {
  std::byte* start = mapping_.data();
  for (std::size_t axis = layout_.shape.size() - 1; axis-- > 0; row /= layout_.shape[axis])
    start += row % layout_.shape[axis] * layout_.strides[axis];
  return start;
}

void BufferRows::read(std::int64_t row, float* values) const {
  convert(dtype(), (*this)[row], DType::fp32, reinterpret_cast<std::byte*>(values), width());
}

void BufferRows::write(std::int64_t row, const float* values) const {
  convert(DType::fp32, reinterpret_cast<const std::byte*>(values), dtype(), (*this)[row], width());
}

void upload(const Tensor& source, std::span<const float> centre, const Buffer& buffer,
            ThreadPool& pool) {
  const BufferRows rows(buffer, Access::write);
  const std::size_t row_bytes = byte_count(source.dtype(), {rows.width()});
  each_row(rows, pool, [&](std::int64_t row) {
    const std::byte* const stored = &source.bytes()[row * row_bytes];
    if (centre.empty()) {
      convert(source.dtype(), stored, rows.dtype(), rows[row], rows.width());
      return;
    }
    float* const values = simd::scratch(simd::Scratch::task, rows.width());
    convert(source.dtype(), stored, DType::fp32, reinterpret_cast<std::byte*>(values),
            rows.width());
    simd::blend(1, values, -1, centre.data(), rows.width());
    rows.write(row, values);
  });
}

void collect(const Buffer& buffer, float scale, bool adds, Tensor target, ThreadPool& pool) {
  const BufferRows rows(buffer, Access::read);
  float* const sums = target.mutable_values<float>().data();
  each_row(rows, pool, [&](std::int64_t row) {
    float* const values = simd::scratch(simd::Scratch::task, rows.width());
    rows.read(row, values);
    simd::blend(adds ? 1 : 0, sums + row * rows.width(), scale, values, rows.width());
  });
}

}  // namespace milane::training

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/thread_pool.h"
#include "milane/buffer.h"

namespace milane::training {

/// A buffer, while it is mapped, as the rows of its last axis, which are contiguous.
class BufferRows {
 public:
  BufferRows(const Buffer& buffer, Access access)
      : layout_(buffer.layout()), mapping_(buffer.storage(), access) {}

  DType dtype() const { return layout_.dtype; }
  std::int64_t width() const { return layout_.shape.back(); }
  std::int64_t count() const { return element_count(layout_.shape) / width(); }
  std::byte* operator[](std::int64_t row) const;

  /// Both convert the type.
  void read(std::int64_t row, float* values) const;
  void write(std::int64_t row, const float* values) const;

 private:
  const Layout& layout_;
  Buffer::Mapping mapping_;
};

/// Fills `buffer` with the elements of `source`, converting their type. Unless `centre` is empty,
/// it is first taken from each row.
void upload(const Tensor& source, std::span<const float> centre, const Buffer& buffer,
            ThreadPool& pool);

/// `target` becomes `scale` times the buffer, plus what it was if `adds`.
void collect(const Buffer& buffer, float scale, bool adds, Tensor target, ThreadPool& pool);

}  // namespace milane::training

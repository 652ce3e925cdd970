#pragma once

#include <cstddef>
#include <optional>

#include "milane/buffer.h"

namespace milane::runtime {

/// The memory behind a `Buffer`. A driver tells its own kind by `dynamic_cast`.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  virtual std::size_t size() const = 0;
  /// Brackets the host's access. A state's address may change from one run to the next. Allocates
  /// nothing.
  virtual std::byte* lock(Access access) = 0;
  virtual void unlock(Access access) noexcept = 0;
};

/// Whether both put the same elements at the same offsets. Axes of length 1 may differ.
bool same_arrangement(const Layout& a, const Layout& b);

/// The same memory under another shape, if strides can express that.
std::optional<Layout> reshaped(const Layout& layout, const Shape& shape);

/// Copies the elements in row-major order, converting their type. The layouts must have the same
/// number of them. Allocates nothing.
void copy_elements(const Layout& from, const std::byte* source, const Layout& to,
                   std::byte* target);
void copy_elements(const Buffer& from, const Buffer& to);

}  // namespace milane::runtime

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "milane/export.h"
#include "milane/tensor.h"

namespace milane {

namespace runtime {
class Storage;
}

/// Where a tensor's elements lie in a buffer.
struct MILANE_API Layout {
  DType dtype = DType::fp32;
  Shape shape;
  std::vector<std::int64_t> strides;  ///< In bytes, one an axis.
  std::size_t bytes = 0;              ///< Of the whole buffer, padding included.

  static Layout packed(DType dtype, Shape shape);
  /// Each row of the last axis starts on a multiple of `alignment` bytes.
  static Layout padded_rows(DType dtype, Shape shape, std::size_t alignment);
  bool is_packed() const;
  bool operator==(const Layout&) const = default;
};

enum class Access : std::uint8_t { read, write };

/// Strided storage that a device reads and writes in place: an IOSurface on `ane`, plain memory
/// elsewhere. Copies of a `Buffer` share the storage, which may outlive the model that made it.
class MILANE_API Buffer {
 public:
  /// The host's access to a buffer. Release it before the device uses the buffer.
  class MILANE_API Mapping {
   public:
    Mapping(std::shared_ptr<runtime::Storage> storage, Access access);
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;
    ~Mapping();
    std::byte* data() const { return data_; }

   private:
    std::shared_ptr<runtime::Storage> storage_;
    Access access_;
    std::byte* data_;
  };

  Buffer() = default;
  /// Zeroed host memory.
  static Buffer allocate(Layout layout);
  /// The caller's memory, with no copy. `owner` keeps it alive.
  static Buffer wrap(void* data, Layout layout, std::shared_ptr<const void> owner = {});
  explicit operator bool() const { return storage_ != nullptr; }

  const Layout& layout() const { return layout_; }
  Mapping map(Access access) const;
  /// Copies in a tensor of the buffer's shape, converting its type.
  void write(const Tensor& tensor) const;
  Tensor read() const;

  /// For the library's own use.
  Buffer(std::shared_ptr<runtime::Storage> storage, Layout layout);
  const std::shared_ptr<runtime::Storage>& storage() const { return storage_; }

 private:
  std::shared_ptr<runtime::Storage> storage_;
  Layout layout_;
};

}  // namespace milane

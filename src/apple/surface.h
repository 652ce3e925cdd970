#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "runtime/storage.h"

namespace milane::apple {

/// An IOSurface: memory that the host, the engine and the GPU all reach.
class Surface final : public runtime::Storage {
 public:
  /// The page of Apple silicon, to which Metal wants a shared buffer rounded.
  static constexpr std::size_t kPage = 16384;

  /// Zeroed, and rounded up to whole pages.
  explicit Surface(std::size_t bytes);
  /// Retains an `IOSurfaceRef`.
  explicit Surface(void* reference);
  ~Surface() override;

  /// Null for a buffer with any other storage.
  static Surface* of(const Buffer& buffer) {
    return dynamic_cast<Surface*>(buffer.storage().get());
  }

  void* reference() const { return reference_; }
  /// Whether the host holds it through `lock`.
  bool is_locked() const { return locks_ > 0; }

  std::size_t size() const override { return size_; }
  std::byte* lock(Access access) override;
  void unlock(Access access) noexcept override;

 private:
  void* reference_ = nullptr;
  std::size_t size_ = 0;
  std::atomic<int> locks_ = 0;
};

}  // namespace milane::apple

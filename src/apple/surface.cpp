#include "apple/surface.h"

#include <algorithm>

#include "apple/foundation.h"
#include "base/fail.h"
#include "base/numbers.h"
#include "base/text.h"
#include "milane/apple.h"

namespace milane {
namespace apple {
namespace {

struct SurfaceFunctions {
  template <typename Signature>
  static Signature* need(const char* name) {
    return require_function<Signature>(Framework::io_surface, name);
  }
  using Lock = std::int32_t(void*, std::uint32_t, std::uint32_t*);

  void* (*create)(Id) = need<void*(Id)>("IOSurfaceCreate");
  std::size_t (*size)(void*) = need<std::size_t(void*)>("IOSurfaceGetAllocSize");
  void* (*address)(void*) = need<void*(void*)>("IOSurfaceGetBaseAddress");
  Lock* lock = need<Lock>("IOSurfaceLock");
  Lock* unlock = need<Lock>("IOSurfaceUnlock");
  void* (*retain)(void*) = require_function<void*(void*)>(Framework::core_foundation, "CFRetain");
  void (*release)(void*) = require_function<void(void*)>(Framework::core_foundation, "CFRelease");
};

const SurfaceFunctions& surface_functions() {
  static const SurfaceFunctions functions;
  return functions;
}

// kIOSurfaceLockReadOnly is 1.
std::uint32_t lock_flags(Access access) { return access == Access::read ? 1 : 0; }

}  // namespace

// One row of bytes, whatever the tensor: the engine goes by its own strides. The kernel zeroes it.
Surface::Surface(std::size_t bytes) {
  refuse_forked_process();
  const SurfaceFunctions& functions = surface_functions();
  const Pool pool;
  Id length = make_number(round_up(std::max<std::int64_t>(bytes, 1), kPage));
  reference_ = functions.create(make_dictionary({{"IOSurfaceWidth", length},
                                                 {"IOSurfaceHeight", make_number(1)},
                                                 {"IOSurfaceBytesPerElement", make_number(1)},
                                                 {"IOSurfaceBytesPerRow", length},
                                                 {"IOSurfaceAllocSize", length},
                                                 {"IOSurfacePixelFormat", make_number(0)}}));
  if (reference_ == nullptr) {
    fail_device(
        "the system gave no IOSurface of {}; memory is short, or too many buffers are alive",
        format_bytes(static_cast<double>(bytes)));
  }
  size_ = functions.size(reference_);
}

Surface::Surface(void* reference)
    : reference_(surface_functions().retain(reference)),
      size_(surface_functions().size(reference)) {}

Surface::~Surface() { surface_functions().release(reference_); }

std::byte* Surface::lock(Access access) {
  const std::int32_t status = surface_functions().lock(reference_, lock_flags(access), nullptr);
  if (status != 0)
    fail_device("IOSurfaceLock failed with {:#x}", static_cast<std::uint32_t>(status));
  ++locks_;
  return static_cast<std::byte*>(surface_functions().address(reference_));
}

void Surface::unlock(Access access) noexcept {
  surface_functions().unlock(reference_, lock_flags(access), nullptr);
  --locks_;
}

}  // namespace apple

Buffer wrap_io_surface(void* surface, Layout layout) {
  if (surface == nullptr) fail("a buffer cannot wrap a null IOSurface");
  return {std::make_shared<apple::Surface>(surface), std::move(layout)};
}

void* io_surface_of(const Buffer& buffer) {
  const apple::Surface* surface = apple::Surface::of(buffer);
  return surface != nullptr ? surface->reference() : nullptr;
}

}  // namespace milane

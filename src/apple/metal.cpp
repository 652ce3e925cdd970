#include "apple/metal.h"

#include <unistd.h>

#include <memory>
#include <vector>

#include "apple/foundation.h"
#include "apple/surface.h"
#include "base/fail.h"
#include "base/numbers.h"

namespace milane {
namespace apple {
namespace {

// Metal's types are protocols, so these are checked on the receiver's class.
constinit const Method<Id(void*, std::uint64_t, std::uint64_t, Id)> kNewSharedBuffer{
    Framework::metal, nullptr, "-newBufferWithBytesNoCopy:length:options:deallocator:"};
constinit const Method<void*()> kContents{Framework::metal, nullptr, "-contents"};

constexpr std::uint64_t kStorageModeShared = 0;

// MTLCreateSystemDefaultDevice gives nil in a program that does not link Core Graphics.
Owned first_metal_device() {
  const Owned devices =
      Owned::adopt(require_function<Id()>(Framework::metal, "MTLCopyAllDevices")());
  const std::vector<Id> all = items_of(devices.get());
  if (all.empty()) fail_device("this machine has no Metal device");
  return Owned::retain(all.front());
}

}  // namespace

std::byte* contents_of(const MetalBuffer& buffer) {
  const Pool pool;
  return static_cast<std::byte*>(kContents(static_cast<Id>(buffer.get())));
}

}  // namespace apple

struct MetalBuffer::Parts {
  Buffer buffer;  // Ends last: Metal does not own the memory.
  apple::Owned object;
};

MetalBuffer::MetalBuffer(const Buffer& buffer, void* device) {
  const apple::Surface* surface = apple::Surface::of(buffer);
  if (surface == nullptr) {
    fail(
        "only an IOSurface can go to Metal: the buffer of an input or output on the engine, not "
        "of a state or of another device");
  }
  const apple::Pool pool;
  const apple::Owned gpu = device != nullptr ? apple::Owned::retain(static_cast<apple::Id>(device))
                                             : apple::first_metal_device();
  // A surface's address is fixed for its life, and it is mapped in whole pages.
  const std::int64_t length = round_up(static_cast<std::int64_t>(surface->size()), getpagesize());
  apple::Owned object = apple::Owned::adopt(apple::kNewSharedBuffer(
      gpu.get(), buffer.map(Access::read).data(), length, apple::kStorageModeShared, nullptr));
  if (!object) fail_device("Metal would not share a surface of {} bytes", length);
  parts_ = std::make_shared<Parts>(Parts{buffer, std::move(object)});
}

void* MetalBuffer::get() const { return parts_->object.get(); }

}  // namespace milane

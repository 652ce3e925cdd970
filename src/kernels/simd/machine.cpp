#include "kernels/simd/machine.h"

#include <sys/mman.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <array>
#include <new>

#include "base/numbers.h"
#include "kernels/simd/panel.h"

namespace milane::kernels::simd {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

Caches reported_caches() {
  Caches found{0, 0};
#if defined(__APPLE__)
  std::size_t size = sizeof found.level1;
  sysctlbyname("hw.perflevel0.l1dcachesize", &found.level1, &size, nullptr, 0);
  size = sizeof found.level2;
  sysctlbyname("hw.perflevel0.l2cachesize", &found.level2, &size, nullptr, 0);
#elif defined(_SC_LEVEL1_DCACHE_SIZE)
  found = {sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
#endif
  return found;
}

}  // namespace

const Caches& caches() {
  static const Caches sizes = [] {
    // The lower bounds serve where the system does not say; a larger level 2 is a shared one.
    const Caches found = reported_caches();
    return Caches{std::clamp<std::int64_t>(found.level1, 32 << 10, 128 << 10),
                  std::clamp<std::int64_t>(found.level2, 256 << 10, 2 << 20)};
  }();
  return sizes;
}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  const bool huge = bytes >= kHugePage;
  const std::align_val_t alignment{huge ? kHugePage : static_cast<std::size_t>(kCacheLine)};
  auto* data = static_cast<std::byte*>(::operator new(bytes, alignment));
#ifdef MADV_HUGEPAGE
  if (huge) madvise(data, bytes - bytes % kHugePage, MADV_HUGEPAGE);
#endif
  return {data, [alignment](std::byte* memory) { ::operator delete(memory, alignment); }};
}

std::shared_ptr<std::byte> Slabs::allocate(std::size_t bytes) {
  // Slabs double, so that a small model stays small; the end of one is never touched.
  constexpr std::size_t kLargest = 16 * kHugePage;
  if (bytes >= kLargest / 4) return simd::allocate(bytes);
  bytes = round_up(static_cast<std::int64_t>(bytes), kCacheLine);
  if (!slab_ || used_ + bytes > size_) {
    size_ = std::min(kLargest, 2 * std::max(size_, 2 * bytes));
    slab_ = simd::allocate(size_);
    used_ = 0;
  }
  used_ += bytes;
  return {slab_, slab_.get() + (used_ - bytes)};
}

float* scratch(Scratch which, std::int64_t floats) {
  struct Area {
    std::shared_ptr<std::byte> memory;
    std::int64_t floats = 0;
  };
  thread_local std::array<Area, 2> areas;
  Area& area = areas[static_cast<std::size_t>(which)];
  if (floats > area.floats) {
    // Room for any block that is sized for level 2, so that which thread took which task in
    // earlier runs does not decide whether this one allocates.
    floats = std::max(floats, caches().level2);
    area = {allocate(floats * sizeof(float)), floats};
  }
  return reinterpret_cast<float*>(area.memory.get());
}

std::int64_t even_part(std::int64_t total, std::int64_t most, std::int64_t multiple) {
  const std::int64_t parts = std::max<std::int64_t>(1, ceil_div(total, std::max(most, multiple)));
  return round_up(std::max<std::int64_t>(1, ceil_div(total, parts)), multiple);
}

}  // namespace milane::kernels::simd

#pragma once

// Replaces `operator new` to count its calls, so only one source of a test program may include
// this, and none that runs under TSan, which has its own.

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

inline std::atomic<std::int64_t> allocation_count{0};

// Every form that a plain `delete` may free, so that a sanitizer sees matching pairs.
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  ++allocation_count;
  return std::malloc(size + (size == 0 ? 1 : 0));
}
void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

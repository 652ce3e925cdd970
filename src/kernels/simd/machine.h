#pragma once

// What the kernels know of the machine, and the memory that they work in.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace milane::kernels::simd {

/// The bytes of data cache that one core can count on.
struct Caches {
  std::int64_t level1;
  std::int64_t level2;
};

const Caches& caches();

/// The instruction sets that both this build and this processor have, best first.
std::vector<std::string> targets();

/// For tests: runs all kernels on one of `targets()`. Packed matrices do not carry over.
void use_target(const std::string& name);

/// Uninitialized memory that starts on a cache line, and on huge pages if it is large.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// Cuts many allocations from few, so that together they can use huge pages.
class Slabs {
 public:
  std::shared_ptr<std::byte> allocate(std::size_t bytes);

 private:
  std::shared_ptr<std::byte> slab_;
  std::size_t size_ = 0;
  std::size_t used_ = 0;
};

/// A thread has one scratch area for each use that can be live at once.
enum class Scratch : std::uint8_t { task, shared };

/// The calling thread's area. It grows to the largest request, and so soon stops allocating.
float* scratch(Scratch which, std::int64_t floats);

/// Equal parts of at most `most`, each a multiple of `multiple`: returns their length.
std::int64_t even_part(std::int64_t total, std::int64_t most, std::int64_t multiple = 1);

}  // namespace milane::kernels::simd

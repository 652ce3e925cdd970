#pragma once

#include <cstdint>
#include <vector>

#include "formats/bytes.h"

namespace milane::formats {

struct RegisterWrite {
  std::uint32_t address = 0;  ///< In bytes.
  std::uint32_t value = 0;
};

/// One pass of the engine over a tile of data: a header, then the registers that it sets.
struct Task {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::vector<std::uint32_t> header;
  std::vector<RegisterWrite> writes;
};

// Both append the tasks that they could read, and throw where the next makes no sense.

/// Up to H13, a list in which each task gives the place and size of the next. `first_bytes` is the
/// size of the first, or 0 if that is not known.
void decode_linked_tasks(const ByteView& text, std::uint64_t first_bytes, std::vector<Task>& tasks);
/// From H14, tasks one after another, each with its own size.
void decode_packed_tasks(const ByteView& text, int generation, std::vector<Task>& tasks);

}  // namespace milane::formats

#include "formats/compiled/tasks.h"

namespace milane::formats {
namespace {

constexpr std::uint32_t bits_at(std::uint32_t word, int first, int count) {
  return (word >> first) & ((1U << count) - 1);
}

class TaskReader {
 public:
  TaskReader(const ByteView& bytes, int header_words)
      : bytes_(bytes), task_{bytes.origin(), bytes.size()} {
    for (int i = 0; i < header_words; ++i) task_.header.push_back(next());
    // The last word's two low bits announce one more.
    if (bits_at(task_.header.back(), 0, 2) == 3) task_.header.push_back(next());
  }

  /// Each command is a count and a byte address, then that many values.
  Task read_runs(bool padded) {
    while (at_ < bytes_.size()) {
      const std::uint32_t command = next();
      if (command == 0 && padded) continue;
      if (command % 4 != 0) bytes_.stop(at_ - 4, "a register's address is not a multiple of 4");
      for (std::uint32_t i = 0; i <= bits_at(command, 26, 6); ++i)
        task_.writes.push_back({bits_at(command, 0, 26) + 4 * i, next()});
    }
    return std::move(task_);
  }

  /// Each command is a word address, with a count or a mask of the sixteen registers after it.
  Task read_runs_and_masks() {
    while (at_ < bytes_.size()) {
      const std::uint32_t command = next();
      const std::uint32_t first = bits_at(command, 0, 15);
      const bool masked = bits_at(command, 31, 1) != 0;
      const std::uint32_t span = masked ? 16 : bits_at(command, 15, 6);
      for (std::uint32_t i = 0; i <= span; ++i)
        if (!masked || i == 0 || bits_at(command, 14 + static_cast<int>(i), 1) != 0)
          task_.writes.push_back({4 * (first + i), next()});
    }
    return std::move(task_);
  }

 private:
  std::uint32_t next() {
    const std::uint32_t word = bytes_.u32(at_);
    at_ += 4;
    return word;
  }

  ByteView bytes_;
  Task task_;
  std::uint64_t at_ = 0;
};

}  // namespace

void decode_linked_tasks(const ByteView& text, std::uint64_t first_bytes,
                         std::vector<Task>& tasks) {
  constexpr int kHeaderWords = 10;
  constexpr std::uint64_t kNextPointer = 0x1C;
  for (std::uint64_t at = 0, size = first_bytes;;) {
    const std::uint64_t next = text.u32(at + kNextPointer);
    const bool padded = size == 0;
    if (padded) size = next != 0 ? next : text.size();
    tasks.push_back(TaskReader(text.part(at, size), kHeaderWords).read_runs(padded));
    if (next == 0) return;
    if (next < at + size) text.stop(at + kNextPointer, "the next task does not lie after this one");
    size = 4 * (bits_at(tasks.back().header[1], 16, 9) + 1);
    at = next;
  }
}

void decode_packed_tasks(const ByteView& text, int generation, std::vector<Task>& tasks) {
  constexpr std::uint64_t kAlignment = 16;
  const int header_words = generation == 14 || generation == 15 ? 8 : 9;
  for (std::uint64_t at = 0; text.holds(at, 4);) {
    const std::uint64_t size = 4 * bits_at(text.u32(at), 16, 11);
    if (size != 0)
      tasks.push_back(TaskReader(text.part(at, size), header_words).read_runs_and_masks());
    at += size == 0 ? kAlignment : (size + kAlignment - 1) / kAlignment * kAlignment;
  }
}

}  // namespace milane::formats

// An .ane is a header that eiln/anecc writes, then an .hwx's tasks and constants.

#include <algorithm>
#include <array>
#include <bit>

#include "base/fail.h"
#include "formats/compiled/program.h"

namespace milane::formats {
namespace {

constexpr std::uint64_t kShortHeader = 0x800;
constexpr std::uint64_t kLongHeader = 0x1000;
constexpr std::uint32_t kBufferSlots = 32;
constexpr std::uint32_t kFirstPortSlot = 4;
constexpr std::uint64_t kSlotLayouts = 0xA8;

struct AneHeader {
  std::uint64_t content_bytes;
  std::uint32_t first_task_bytes;
  std::uint32_t task_count;
  std::uint64_t text_bytes;
  std::uint64_t constant_bytes;
  std::uint32_t inputs;
  std::uint32_t outputs;
};

void read_ane_ports(const ByteView& file, const AneHeader& header, CompiledProgram& program) {
  const auto add = [&](const char* stem, const char* direction, std::uint32_t index,
                       std::uint64_t slot) {
    const auto fields = file.get<std::array<std::uint64_t, 6>>(kSlotLayouts + 48 * slot);
    const auto [n, c, h, w, plane, row] = std::bit_cast<std::array<std::int64_t, 6>>(fields);
    const auto batch = static_cast<std::int64_t>(fields[1] * fields[4]);
    program.ports.push_back({fmt::format("{}{}", stem, index),
                             direction,
                             "",
                             "float16",
                             "nchw",
                             {n, c, h, w},
                             {batch, plane, row, 2}});
  };
  for (std::uint32_t i = 0; i < header.inputs; ++i)
    add("src", "input", i, kFirstPortSlot + header.outputs + i);
  for (std::uint32_t i = 0; i < header.outputs; ++i) add("dst", "output", i, kFirstPortSlot + i);
}

/// The length tells; in a file that is cut, only the long header has zeros after the short one.
std::uint64_t header_size(const ByteView& file, const AneHeader& header) {
  if (file.size() - header.content_bytes == kLongHeader) return kLongHeader;
  const Bytes after = file.clipped(kShortHeader, 64).bytes();
  const bool zeros =
      std::all_of(after.begin(), after.end(), [](std::byte b) { return b == std::byte{0}; });
  return zeros ? kLongHeader : kShortHeader;
}

/// The header does not name the chip, so the tasks' layout is the one that reads them all.
void read_ane_tasks(const ByteView& text, const AneHeader& header, CompiledProgram& program) {
  program.generation = 13;
  program.attempt([&] { decode_linked_tasks(text, header.first_task_bytes, program.tasks); });
  if (program.tasks.size() == header.task_count) return;
  for (const int generation : {14, 16}) {
    CompiledProgram other{generation};
    other.attempt([&] { decode_packed_tasks(text, generation, other.tasks); });
    if (other.stop || other.tasks.size() != header.task_count) continue;
    program.generation = generation;
    program.tasks = std::move(other.tasks);
    program.stop.reset();
    return;
  }
  text.stop(0, fmt::format("the header counts {} tasks, and there are {}", header.task_count,
                           program.tasks.size()));
}

void read_ane(const ByteView& file, CompiledProgram& program) {
  const auto header = file.get<AneHeader>(0);
  if (std::uint64_t{header.inputs} + header.outputs > kBufferSlots - kFirstPortSlot ||
      header.outputs == 0 || header.text_bytes > header.content_bytes ||
      header.constant_bytes > header.content_bytes - header.text_bytes)
    file.stop(0, "this is not an .ane file: the sizes in its header do not fit together");
  read_ane_ports(file, header, program);

  const std::uint64_t start = header_size(file, header);
  const std::uint64_t constants = start + header.content_bytes - header.constant_bytes;
  program.segments = {{"tasks", 0, header.text_bytes, start},
                      {"constants", constants - start, header.constant_bytes, constants}};
  program.scan_constants({file.clipped(constants, header.constant_bytes)});
  program.attempt([&] { read_ane_tasks(file.clipped(start, header.text_bytes), header, program); });
  if (!file.holds(start, header.content_bytes))
    file.stop(file.size(), "the file ends before its constants do");
}

}  // namespace

bool is_ane(Bytes file) {
  if (file.size() <= kShortHeader) return false;
  const std::uint64_t header = file.size() - ByteView(file).u64(0);
  return header == kShortHeader || header == kLongHeader;
}

CompiledProgram decode_ane(Bytes file) {
  CompiledProgram program;
  program.attempt([&] { read_ane(ByteView(file), program); });
  return program;
}

}  // namespace milane::formats

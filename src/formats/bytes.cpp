#include "formats/bytes.h"

#include <algorithm>

#include "base/fail.h"

namespace milane::formats {

DecodeError::DecodeError(std::uint64_t offset, std::string_view reason)
    : Error(ErrorKind::invalid, fmt::format("at offset {:#x}: {}", offset, reason)),
      offset_(offset) {}

ByteView ByteView::part(std::uint64_t offset, std::uint64_t count) const {
  if (!holds(offset, count)) {
    stop(offset, fmt::format("the data is cut short or damaged: {} bytes are needed, {} are there",
                             count, size() - std::min(offset, size())));
  }
  return ByteView(bytes_.subspan(offset, count), origin_ + offset);
}

ByteView ByteView::clipped(std::uint64_t offset, std::uint64_t count) const {
  offset = std::min(offset, size());
  return part(offset, std::min(count, size() - offset));
}

std::string ByteView::c_string(std::uint64_t offset, std::uint64_t most) const {
  if (offset > size()) stop(offset, "a name lies outside the data");
  const std::string_view text = as_text(clipped(offset, most).bytes_);
  return std::string(text.substr(0, text.find('\0')));
}

void ByteView::stop(std::uint64_t offset, std::string_view reason) const {
  throw DecodeError(origin_ + std::min(offset, size()), reason);
}

Tensor map_contents(const fs::path& path) {
  Tensor file = map_file(path);
  if (file.size() == 0) fail("{} is empty", path.string());
  if (is_lfs_pointer(file.bytes()))
    fail("{} is a Git LFS pointer, not the file itself; run `git lfs pull`", path.string());
  return file;
}

}  // namespace milane::formats

#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/file.h"
#include "milane/error.h"

namespace milane::formats {

static_assert(std::endian::native == std::endian::little, "every format here is little-endian");

/// A binary file stops making sense at this offset.
class DecodeError : public Error {
 public:
  DecodeError(std::uint64_t offset, std::string_view reason);
  std::uint64_t offset() const { return offset_; }

 private:
  std::uint64_t offset_;
};

/// Part of a binary file. A read that would leave it throws a `DecodeError`.
class ByteView {
 public:
  ByteView() = default;
  explicit ByteView(Bytes bytes, std::uint64_t origin = 0) : bytes_(bytes), origin_(origin) {}

  Bytes bytes() const { return bytes_; }
  std::uint64_t size() const { return bytes_.size(); }
  /// Where this part starts in the file.
  std::uint64_t origin() const { return origin_; }
  bool holds(std::uint64_t offset, std::uint64_t count) const {
    return offset <= size() && count <= size() - offset;
  }

  ByteView part(std::uint64_t offset, std::uint64_t count) const;
  /// As much of that part as there is.
  ByteView clipped(std::uint64_t offset, std::uint64_t count = UINT64_MAX) const;
  /// Up to a zero byte, `most` bytes or the end.
  std::string c_string(std::uint64_t offset, std::uint64_t most = UINT64_MAX) const;

  template <typename T>
  T get(std::uint64_t offset) const {
    T value;
    std::memcpy(&value, part(offset, sizeof(T)).bytes_.data(), sizeof(T));
    return value;
  }
  std::uint16_t u16(std::uint64_t offset) const { return get<std::uint16_t>(offset); }
  std::uint32_t u32(std::uint64_t offset) const { return get<std::uint32_t>(offset); }
  std::uint64_t u64(std::uint64_t offset) const { return get<std::uint64_t>(offset); }

  [[noreturn]] void stop(std::uint64_t offset, std::string_view reason) const;

 private:
  Bytes bytes_;
  std::uint64_t origin_ = 0;
};

/// Appends each value's bytes.
template <typename... T>
void append_binary(std::string& out, T... values) {
  (out.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

/// What Git leaves in place of a large file that it has not fetched.
inline bool is_lfs_pointer(Bytes bytes) {
  return as_text(bytes).starts_with("version https://git-lfs");
}

/// Maps a file. One that is empty or a Git LFS pointer is refused by name.
Tensor map_contents(const fs::path& path);

/// Puts the path before the message of an error that `parse` throws without a place.
template <typename Parse>
auto naming_file(const fs::path& path, Parse parse) {
  try {
    return parse();
  } catch (const Error& error) {
    if (!error.diagnostics().empty()) throw;
    throw Error(error.kind(), path.string() + ": " + error.what());
  }
}

}  // namespace milane::formats

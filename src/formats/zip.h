#pragma once

// As much of the zip format as .npz needs: stored and deflated members, with 64-bit sizes.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/function_ref.h"

namespace milane::formats {

inline bool is_zip(Bytes bytes) {
  return as_text(bytes).starts_with("PK\3\4") || as_text(bytes).starts_with("PK\5\6");
}

/// Hands over each member, checked against its CRC. The bytes last for that call only.
void read_zip(Bytes archive, FunctionRef<void(std::string_view name, Bytes contents)> visit);

/// Writes an archive of stored members, which appears whole on `commit`.
class ZipWriter {
 public:
  explicit ZipWriter(const fs::path& path) : file_(path) {}

  /// The member is `parts` end to end.
  void add(std::string_view name, std::initializer_list<Bytes> parts);
  void commit();

 private:
  StagedFile file_;
  std::string directory_;
  std::uint64_t written_ = 0;
  std::uint64_t members_ = 0;
};

}  // namespace milane::formats

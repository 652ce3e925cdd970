#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "milane/tensor.h"

namespace milane {

namespace fs = std::filesystem;

using Bytes = std::span<const std::byte>;

inline Bytes as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A regular file, mapped read-only, as a uint8 tensor. Views of it share its `owner()`.
Tensor map_file(const fs::path& path);

/// Lets the system drop the pages of a tensor that lies in a mapped file; they come back when
/// read. Does nothing for any other tensor.
void release_pages(const Tensor& tensor);

/// A whole text file, less a UTF-8 byte-order mark. UTF-16 is refused by name.
std::string read_text(const fs::path& path);

/// `relative` under `root`. Throws if it is absolute or leads out, by ".." or by a link; a link
/// from a Hugging Face snapshot to the same repository's blobs is allowed. It need not exist.
fs::path resolve_inside(const fs::path& root, std::string_view relative);

/// With its dot, in lower case, and seen through a trailing slash.
std::string extension_of(const fs::path& path);

/// A file that appears at its path whole, on `commit`, or not at all.
class StagedFile {
 public:
  explicit StagedFile(const fs::path& path);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  void write(Bytes bytes);
  void write(std::string_view text) { write(as_bytes(text)); }
  void commit();

 private:
  fs::path path_;
  fs::path staging_;  // Empty for a device or pipe, which is written directly.
  int descriptor_ = -1;
};

/// Writes whole or not at all, making the parent folders.
void write_file(const fs::path& path, Bytes bytes);
inline void write_file(const fs::path& path, std::string_view text) {
  write_file(path, as_bytes(text));
}

/// A folder that is filled under a hidden name, and replaces whatever is at `path` on `commit`.
/// The caller first makes sure that what is there may be replaced.
class StagedFolder {
 public:
  explicit StagedFolder(const fs::path& path);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();

  /// Where to write.
  const fs::path& path() const { return staging_; }
  void commit();

 private:
  fs::path path_;
  fs::path staging_;
};

/// A folder private to the user, removed with its contents at the end of its life.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

/// `MILANE_CACHE`, or milane's folder in the user's cache. Made on first use, private to the user.
fs::path cache_folder();

}  // namespace milane

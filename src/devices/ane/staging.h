#pragma once

#include <functional>
#include <optional>

#include "base/file.h"
#include "devices/engine/driver.h"

namespace milane::devices::ane {

/// The sole use of a folder, among threads and processes. Makes the folder if need be.
class FolderLock {
 public:
  explicit FolderLock(fs::path folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Removes the folder, unless it is gone already and another's has taken its place.
  void remove() const noexcept;

 private:
  bool is_current() const;

  fs::path folder_;
  int descriptor_ = -1;
};

/// A program's files, in the folder where Apple's compiler looks for them, until the end of this
/// object's life. Identical programs have the same folder and the framework deletes it on unload,
/// so it is locked from the start until `unlock`, and again to unload.
class Staging {
 public:
  Staging(fs::path folder, const ProgramSource& source);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  void unlock() { lock_.reset(); }
  /// Goes on without the lock if it cannot be had: unloading matters more.
  void lock() noexcept;

  /// Told of each folder before it is made. A helper process tells its parent, which can then
  /// clean up after a crash.
  static inline std::function<void(const fs::path&)> observer;

 private:
  fs::path folder_;
  std::optional<FolderLock> lock_;
};

/// Unlike `write_file`, does not wait for the disk: a program's files are written at each load.
void write_scratch_file(const fs::path& path, Bytes bytes);
/// `model.mil` and the weight files, as real files: macOS 27 refuses links.
void write_source(const fs::path& folder, const ProgramSource& source);

/// Where the `ane` device keeps what it stores, in the user's cache.
fs::path store_folder();

}  // namespace milane::devices::ane

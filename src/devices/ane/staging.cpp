#include "devices/ane/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/fail.h"

namespace milane::devices::ane {

// The lock is on the folder itself, so no file is left over. Whoever held it may have removed the
// folder meanwhile, and then we start again.
FolderLock::FolderLock(fs::path folder) : folder_(std::move(folder)) {
  while (true) {
    const bool exists = mkdir(folder_.c_str(), 0700) == 0 || errno == EEXIST;
    if (exists)
      descriptor_ = ::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (!exists || (descriptor_ < 0 && errno != ENOENT))
      fail_device("cannot make the folder {}: {}", folder_.string(), std::strerror(errno));
    if (descriptor_ < 0) continue;
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
    if (is_current()) return;
    close(descriptor_);
  }
}

FolderLock::~FolderLock() {
  flock(descriptor_, LOCK_UN);  // A forked process may share the descriptor.
  close(descriptor_);
}

bool FolderLock::is_current() const {
  struct stat held{};
  struct stat named{};
  return fstat(descriptor_, &held) == 0 && lstat(folder_.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

void FolderLock::remove() const noexcept {
  std::error_code ignored;
  if (is_current()) fs::remove_all(folder_, ignored);
}

Staging::Staging(fs::path folder, const ProgramSource& source) : folder_(std::move(folder)) {
  if (observer) observer(folder_);
  lock_.emplace(folder_);
  try {
    write_source(folder_, source);
  } catch (...) {
    lock_->remove();
    throw;
  }
}

Staging::~Staging() {
  lock();
  if (lock_) lock_->remove();
}

void Staging::lock() noexcept {
  try {
    if (!lock_) lock_.emplace(folder_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

void write_scratch_file(const fs::path& path, Bytes bytes) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  fs::remove(path, ignored);  // Whoever has the old one mapped keeps it.
  std::ofstream file(path, std::ios::binary);
  file.write(as_text(bytes).data(), std::ssize(bytes));
  file.close();
  if (!file) fail_device("cannot write {}: {}", path.string(), std::strerror(errno));
}

void write_source(const fs::path& folder, const ProgramSource& source) {
  for (const auto& [path, data] : source.weights)
    write_scratch_file(resolve_inside(folder, path), data.bytes());
  write_scratch_file(folder / "model.mil", as_bytes(source.text));
}

fs::path store_folder() {
  fs::path folder = cache_folder() / "ane";
  std::error_code ignored;  // Whoever writes there next reports it.
  fs::create_directory(folder, ignored);
  return folder;
}

}  // namespace milane::devices::ane

// Writing files and folders so that a fault or a kill leaves the old ones whole.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"

namespace milane {
namespace {

[[noreturn]] void fail_to_write(const fs::path& path, int code) {
  fail("cannot write '{}': {}", path.string(), std::strerror(code));
}

// The real place of `path`, whose folder is made: a link is followed, not replaced.
fs::path destination_of(const fs::path& path) {
  if (path.empty()) fail("the path to write is empty");
  std::error_code error;
  fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  if (!real.has_filename()) real = real.parent_path();
  if (!error) fs::create_directories(real.parent_path(), error);
  if (error) fail_to_write(path, error.value());
  return real;
}

fs::path staging_name(const fs::path& path) {
  constexpr std::size_t kLongestStem = 200;
  static std::atomic<unsigned> serial{0};
  static const auto started = std::chrono::system_clock::now().time_since_epoch().count();
  return path.parent_path() / fmt::format(".{}.{}-{:x}-{}.partial",
                                          path.filename().string().substr(0, kLongestStem),
                                          getpid(), started, serial++);
}

// Swaps two paths in one step, where the system can.
bool exchange_paths(const fs::path& a, const fs::path& b) {
#ifdef __APPLE__
  return renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
#else
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#endif
}

void remove_quietly(const fs::path& path) {
  std::error_code ignored;
  if (!path.empty()) fs::remove_all(path, ignored);
}

fs::path default_cache_folder() {
  if (const auto chosen = environment("MILANE_CACHE")) return *chosen;
  if (const auto xdg = environment("XDG_CACHE_HOME")) return fs::path(*xdg) / "milane";
  const auto home = environment("HOME");
  if (!home) fail("there is no cache folder: set HOME or MILANE_CACHE");
#ifdef __APPLE__
  return fs::path(*home) / "Library/Caches/milane";
#else
  return fs::path(*home) / ".cache/milane";
#endif
}

}  // namespace

StagedFile::StagedFile(const fs::path& path) : path_(path) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    path_ = destination_of(path);
    staging_ = staging_name(path_);
    descriptor_ = open(staging_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       exists ? old.st_mode & 0777 : 0666);
  }
  if (descriptor_ < 0) fail_to_write(path, errno);
}

StagedFile::~StagedFile() {
  if (descriptor_ >= 0) close(descriptor_);
  remove_quietly(staging_);
}

void StagedFile::write(Bytes bytes) {
  constexpr std::size_t kLargestWrite = std::size_t{1} << 30;  // macOS refuses 2 GiB at once.
  while (!bytes.empty()) {
    const ssize_t written =
        ::write(descriptor_, bytes.data(), std::min(bytes.size(), kLargestWrite));
    if (written < 0 && errno != EINTR) fail_to_write(path_, errno);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void StagedFile::commit() {
  if (!staging_.empty() && fsync(descriptor_) != 0 && errno != EINVAL) fail_to_write(path_, errno);
  if (close(std::exchange(descriptor_, -1)) != 0) fail_to_write(path_, errno);
  if (!staging_.empty() && std::rename(staging_.c_str(), path_.c_str()) != 0) {
    fail_to_write(path_, errno);
  }
  staging_.clear();
}

void write_file(const fs::path& path, Bytes bytes) {
  StagedFile file(path);
  file.write(bytes);
  file.commit();
}

StagedFolder::StagedFolder(const fs::path& path)
    : path_(destination_of(path)), staging_(staging_name(path_)) {
  if (mkdir(staging_.c_str(), 0777) != 0) fail_to_write(path, errno);
}

StagedFolder::~StagedFolder() { remove_quietly(staging_); }

void StagedFolder::commit() {
  if (std::rename(staging_.c_str(), path_.c_str()) == 0) return staging_.clear();
  // After either of these, `staging_` names the old contents, which the destructor removes.
  if (exchange_paths(staging_, path_)) return;
  const fs::path aside = staging_name(path_);
  if (std::rename(path_.c_str(), aside.c_str()) != 0) fail_to_write(path_, errno);
  if (std::rename(staging_.c_str(), path_.c_str()) != 0) {
    const int code = errno;
    std::rename(aside.c_str(), path_.c_str());
    fail_to_write(path_, code);
  }
  staging_ = aside;
}

TemporaryFolder::TemporaryFolder() {
  std::string name = (fs::path(environment("TMPDIR").value_or("/tmp")) / "milane-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) fail_to_write(name, errno);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() { remove_quietly(path_); }

fs::path cache_folder() {
  fs::path folder = destination_of(default_cache_folder());
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) fail_to_write(folder, errno);
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) fail_to_write(folder, errno);
  if (status.st_uid != geteuid() || (status.st_mode & S_IWOTH) != 0) {
    fail("others can write to the cache folder '{}'; set MILANE_CACHE to a private one",
         folder.string());
  }
  return folder;
}

}  // namespace milane

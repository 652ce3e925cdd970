// Reading files, and deciding which may be read.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/fail.h"
#include "base/file.h"
#include "base/mapping.h"
#include "base/text.h"

namespace milane {
namespace {

struct Unmap {
  std::size_t size;
  void operator()(const void* data) const { munmap(const_cast<void*>(data), size); }
};

class ReadableFile {
 public:
  // Opening a pipe that nobody writes would otherwise wait for ever.
  explicit ReadableFile(const fs::path& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) refuse(std::strerror(errno));
    if (fstat(descriptor_, &status_) != 0) status_ = {};
  }
  ReadableFile(const ReadableFile&) = delete;
  ReadableFile& operator=(const ReadableFile&) = delete;
  ~ReadableFile() { close(descriptor_); }

  Tensor map() const {
    if (S_ISDIR(status_.st_mode)) refuse("it is a folder");
    if (!S_ISREG(status_.st_mode)) refuse("it is not a regular file");
    const auto size = static_cast<std::size_t>(status_.st_size);
    if (size == 0) return {DType::uint8, {0}};
    const void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
    if (data == MAP_FAILED) refuse(std::strerror(errno));
    return Tensor::view(DType::uint8, {status_.st_size}, data, {data, Unmap{size}});
  }

  std::string text() const {
    if (!S_ISFIFO(status_.st_mode)) return std::string(as_text(map().bytes()));
    fcntl(descriptor_, F_SETFL, 0);
    std::string text;
    std::array<char, 16384> chunk;
    while (const ssize_t got = read(descriptor_, chunk.data(), chunk.size())) {
      if (got < 0 && errno != EINTR) refuse(std::strerror(errno));
      text.append(chunk.data(), std::max<ssize_t>(got, 0));
    }
    return text;
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    fail("cannot read '{}': {}", path_.string(), why);
  }

  const fs::path& path_;
  int descriptor_;
  struct stat status_{};
};

bool lies_under(const fs::path& folder, const fs::path& path) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// The Hugging Face cache keeps REPOSITORY/snapshots/COMMIT/NAME as links to REPOSITORY/blobs/HASH.
bool is_hub_blob(const fs::path& root, const fs::path& target) {
  const fs::path blobs = target.parent_path();
  return blobs.filename() == "blobs" && lies_under(blobs.parent_path() / "snapshots", root);
}

}  // namespace

Tensor map_file(const fs::path& path) { return ReadableFile(path).map(); }

bool is_mapped(const Tensor& tensor) { return std::get_deleter<Unmap>(tensor.owner()) != nullptr; }

void release_pages(const Tensor& tensor) {
  if (!is_mapped(tensor)) return;
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto begin = reinterpret_cast<std::uintptr_t>(tensor.bytes().data());
  madvise(reinterpret_cast<void*>(begin - begin % page), tensor.bytes().size() + begin % page,
          MADV_DONTNEED);
}

std::string read_text(const fs::path& path) {
  std::string text = ReadableFile(path).text();
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("'{}' is UTF-16 text; save it as UTF-8", path.string());
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

fs::path resolve_inside(const fs::path& root, std::string_view relative) {
  const fs::path name(relative);
  const bool climbs = std::find(name.begin(), name.end(), "..") != name.end();
  if (name.empty() || name.is_absolute() || climbs ||
      relative.find('\0') != std::string_view::npos) {
    fail("the path '{}' leads out of '{}'; a model reads only inside its own folder", relative,
         root.string());
  }
  std::error_code error;
  fs::path real_root = fs::weakly_canonical(fs::absolute(root.empty() ? "." : root), error);
  if (!real_root.has_filename()) real_root = real_root.parent_path();
  const fs::path target = error ? fs::path() : fs::weakly_canonical(real_root / name, error);
  if (error) fail("cannot read '{}': {}", (root / name).string(), error.message());
  if (!lies_under(real_root, target) && !is_hub_blob(real_root, target)) {
    fail("'{}' is a link that leads out of '{}'; copy the file into that folder", relative,
         root.string());
  }
  return root / name;
}

std::string extension_of(const fs::path& path) {
  return lowercase((path.has_filename() ? path : path.parent_path()).extension().string());
}

}  // namespace milane

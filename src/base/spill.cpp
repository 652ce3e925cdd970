#include "base/spill.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "milane/error.h"

namespace milane {
namespace {

constexpr std::size_t kLeastSpilledBytes = 1 << 15;

std::optional<Tensor> map_temporary_copy(Bytes bytes) {
  std::error_code error;
  std::string path = (fs::temp_directory_path(error) / "milane-XXXXXX").string();
  const int descriptor = error ? -1 : ::mkstemp(path.data());
  if (descriptor < 0) return std::nullopt;
  for (ssize_t written = 1; written > 0 && !bytes.empty();) {
    written = ::write(descriptor, bytes.data(), std::min<std::size_t>(bytes.size(), 1 << 30));
    if (written > 0) bytes = bytes.subspan(written);
  }
  ::close(descriptor);
  std::optional<Tensor> mapped;
  try {
    if (bytes.empty()) mapped = map_file(path);
  } catch (const Error&) {
    mapped.reset();
  }
  ::unlink(path.c_str());
  return mapped;
}

}  // namespace

Tensor spill(DType dtype, const Shape& shape, Bytes bytes) {
  const bool is_large =
      bytes.size() >= kLeastSpilledBytes && bytes.size() == byte_count(dtype, shape);
  if (const auto file = is_large ? map_temporary_copy(bytes) : std::nullopt)
    return Tensor::view(dtype, shape, file->bytes().data(), file->owner());
  return Tensor::from_bytes(dtype, shape, bytes);
}

}  // namespace milane

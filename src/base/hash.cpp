#include "base/hash.h"

#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

namespace milane {

Hasher& Hasher::add(std::span<const std::byte> bytes) {
  const XXH128_hash_t part = XXH3_128bits(bytes.data(), bytes.size());
  const std::array<std::uint64_t, 4> chain{low_, high_, part.low64, part.high64};
  const XXH128_hash_t all = XXH3_128bits(chain.data(), sizeof(chain));
  low_ = all.low64;
  high_ = all.high64;
  return *this;
}

Hasher& Hasher::add(const Tensor& tensor) {
  add(name_of(tensor.dtype())).add(std::as_bytes(std::span(tensor.shape())));
  if (tensor.dtype() != DType::string) return add(tensor.bytes());
  for (const std::string& text : tensor.strings()) add(text);
  return *this;
}

std::string Hasher::hex() const { return fmt::format("{:016x}{:016x}", high_, low_); }

}  // namespace milane

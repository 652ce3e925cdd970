#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "milane/tensor.h"

namespace milane {

/// A 128-bit digest of a sequence of parts, by xxHash. It names content; it is no defence
/// against someone who crafts a collision.
class Hasher {
 public:
  Hasher& add(std::span<const std::byte> bytes);
  Hasher& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  Hasher& add(std::int64_t number) { return add(std::as_bytes(std::span(&number, 1))); }
  Hasher& add(const Tensor& tensor);

  std::uint64_t value() const { return low_; }
  std::string hex() const;

 private:
  std::uint64_t low_ = 0;
  std::uint64_t high_ = 0;
};

}  // namespace milane

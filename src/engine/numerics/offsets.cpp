#include "engine/numerics/offsets.h"

#include <algorithm>
#include <numeric>

namespace milane::engine::numerics {

Offsets Offsets::by(std::span<const std::int64_t> indices, std::int64_t stride) const {
  Offsets result;
  result.values_.clear();
  result.values_.reserve(values_.size() * indices.size());
  for (const std::int64_t outer : values_) {
    for (const std::int64_t index : indices) result.values_.push_back(outer + index * stride);
  }
  const auto gap = [](std::int64_t a, std::int64_t b) { return b != a + 1; };
  result.contiguous_ =
      std::adjacent_find(result.values_.begin(), result.values_.end(), gap) == result.values_.end();
  return result;
}

Offsets Offsets::by(std::int64_t count, std::int64_t stride) const {
  std::vector<std::int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return by(indices, stride);
}

Offsets Offsets::by(const Shape& counts, const Shape& strides) const {
  Offsets result = *this;
  for (std::size_t i = 0; i < counts.size(); ++i) result = result.by(counts[i], strides[i]);
  return result;
}

}  // namespace milane::engine::numerics

#pragma once

#include <cstdint>

#include "milane/tensor.h"

namespace milane {

/// SplitMix64. Unlike <random>'s distributions, a seed gives the same numbers with every library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31);
  }
  /// From `low` to `high`, both included.
  std::int64_t integer(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(high - low + 1));
  }
  /// In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  double normal();

  Tensor uniform(DType dtype, Shape shape, double low, double high);
  Tensor normal(DType dtype, Shape shape, double deviation = 1);

 private:
  std::uint64_t state_;
};

}  // namespace milane

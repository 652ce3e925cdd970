#pragma once

#include <map>
#include <memory>
#include <utility>

#include "devices/cpu/plan/constants.h"
#include "devices/cpu/plan/view.h"
#include "kernels/simd/packed.h"

namespace milane::devices::cpu {

using Packed = std::shared_ptr<const simd::PackedMatrix>;

/// Packs a function's weights. Programs that hold the same tensor share its packed form, as a
/// language model's do for each number of tokens.
class Weights {
 public:
  Weights(const Constants& constants, ThreadPool& pool) : constants_(constants), pool_(pool) {}

  /// `value` is a float constant that is not empty.
  Packed pack(const mil::Value& value, const simd::WeightLayout& layout);

 private:
  const Constants& constants_;
  ThreadPool& pool_;
  simd::Slabs slabs_;
  std::map<std::pair<const mil::Value*, simd::WeightLayout>, Packed> packed_;
};

/// Whether `value` is made from integers and scales.
bool is_quantized(const mil::Value& value);

}  // namespace milane::devices::cpu

#pragma once

#include <cstdint>
#include <span>

#include "base/thread_pool.h"
#include "kernels/simd/block.h"
#include "kernels/simd/panel.h"

namespace milane::kernels::simd {

/// Where one head finds its operands, in elements.
struct Head {
  std::int64_t query = 0;
  std::int64_t key = 0;
  std::int64_t value = 0;
  std::int64_t mask = 0;
  std::int64_t output = 0;
};

/// softmax(scale * query * key^T + mask) * value for each head, without storing the scores.
/// Keys past the last that the mask lets through are not read.
struct Attention {
  // A block of keys, one of values and a strip of scores take about 200 KiB at a depth of 64.
  static constexpr std::int64_t kKeyBlock = 256;
  static constexpr std::int64_t kStrip = 8 * kTileRows;
  // Enough queries in a task to make packing the keys a hundredth of its work.
  static constexpr std::int64_t kMostQueries = 8 * kStrip;

  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t depth = 0;
  std::int64_t value_depth = 0;
  float scale = 1;
  Strided query;                ///< [queries, depth]
  Strided key;                  ///< [keys, depth]
  Strided value;                ///< [keys, value_depth]
  const float* mask = nullptr;  ///< Contiguous rows of `keys`, or null.
  std::int64_t mask_stride = 0;
  float* output = nullptr;
  std::int64_t output_stride = 0;
  std::span<const Head> heads;
  /// This many heads in a row share their keys and values, which are then read once.
  std::int64_t group = 1;
};

void attend(const Attention& attention, ThreadPool& pool);

}  // namespace milane::kernels::simd

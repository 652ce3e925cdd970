#include "transforms/scale_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/numbers.h"

namespace milane::transforms {
namespace {

struct Levels {
  float lowest = 0;
  float highest = 0;

  float nearest(float code) const {
    // The last bit of this number is worth 1, so the addition rounds.
    constexpr float kRounder = 0x1.8p23F;
    return (std::min(std::max(code, lowest), highest) + kRounder) - kRounder;
  }
};

// N sums over the weights. Each is kept in eight lanes, which a compiler may vectorise.
template <std::size_t N, typename Terms>
std::array<float, N> sum_over(std::span<const float> weights, Terms terms) {
  constexpr std::size_t kLanes = 8;
  std::array<std::array<float, kLanes>, N> lanes{};
  std::size_t at = 0;
  for (; at + kLanes <= weights.size(); at += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const std::array<float, N> values = terms(weights[at + lane]);
      for (std::size_t n = 0; n < N; ++n) lanes[n][lane] += values[n];
    }
  }
  std::array<float, N> sums{};
  for (; at < weights.size(); ++at) {
    const std::array<float, N> values = terms(weights[at]);
    for (std::size_t n = 0; n < N; ++n) sums[n] += values[n];
  }
  for (std::size_t n = 0; n < N; ++n) {
    for (const float lane : lanes[n]) sums[n] += lane;
  }
  return sums;
}

// The least and the greatest of the weights and zero.
std::pair<float, float> extent_of(std::span<const float> weights) {
  float low = 0;
  float high = 0;
  for (const float weight : weights) {
    low = std::min(low, weight);
    high = std::max(high, weight);
  }
  return {low, high};
}

float stored(float value, DType dtype) {
  return dtype == DType::fp16 ? round_to_half(value) : value;
}

Grid encode(std::span<const float> weights, Grid grid, Levels levels,
            std::span<std::int8_t> codes) {
  const float inverse = std::isnormal(grid.scale) ? 1 / grid.scale : 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    codes[i] = static_cast<std::int8_t>(levels.nearest(weights[i] * inverse + grid.offset));
  }
  return grid;
}

}  // namespace

Grid fit_int8(std::span<const float> weights, DType dtype, std::span<std::int8_t> codes) {
  constexpr Levels kLevels{-127, 127};
  const auto [low, high] = extent_of(weights);
  Grid best;
  float least = std::numeric_limits<float>::infinity();
  // Where the greatest magnitude falls; past 127 it is clipped, for a finer grid.
  for (const float reach : {127.0F, 126.5F, 127.5F, 128.0F, 129.0F, 131.0F}) {
    const float scale = stored(std::max(-low, high) / reach, dtype);
    if (!std::isnormal(scale)) continue;
    const float inverse = 1 / scale;
    const auto [steps] = sum_over<1>(weights, [&](float weight) {
      const float miss = weight * inverse - kLevels.nearest(weight * inverse);
      return std::array{miss * miss};
    });
    if (const float error = std::sqrt(steps) * scale; error < least) {
      least = error;
      best.scale = scale;
    }
  }
  return encode(weights, best, kLevels, codes);
}

// Each trial grid assigns the codes; a line fitted through (code, weight) by least squares then
// gives the scale and offset. Large weights count for more, since they carry a layer's outliers.
Grid fit_uint4(std::span<const float> weights, DType dtype, std::span<std::int8_t> codes) {
  constexpr Levels kLevels{0, 15};
  const auto [low, high] = extent_of(weights);
  const float span = high - low;
  if (!std::isnormal(span / 16)) return encode(weights, {}, kLevels, codes);

  // In units of the span and about its middle, so that fp32 sums neither overflow nor cancel.
  const float unit = 1 / span;
  const float middle = (low + high) / 2 * unit;
  const auto importance = [](float x) { return 0.25F + std::abs(x); };
  const auto [total, sum_x] = sum_over<2>(weights, [&](float weight) {
    const float x = weight * unit;
    return std::array{importance(x), importance(x) * (x - middle)};
  });

  Grid best{span / 15, -low * unit * 15};
  float most = 0;
  for (const float steps : {15.0F, 14.4F, 14.7F, 15.3F, 15.6F, 15.9F, 16.3F}) {
    for (const float centre : {7.3F, 7.7F}) {
      const auto [sum_q, sum_qq, sum_qx] = sum_over<3>(weights, [&](float weight) {
        const float x = weight * unit;
        const float q = kLevels.nearest((x - middle) * steps + centre) - 7.5F;
        return std::array{importance(x) * q, importance(x) * q * q,
                          importance(x) * q * (x - middle)};
      });
      const float variance = sum_qq - sum_q * sum_q / total;
      const float covariance = sum_qx - sum_q * sum_x / total;
      // The part of the squared error that the line removes.
      const float explained = variance > 1e-2F ? covariance * covariance / variance : 0;
      if (explained <= most) continue;
      most = explained;
      const float slope = covariance / variance;
      best = {slope * span, 7.5F + sum_q / total - (sum_x / total + middle) / slope};
    }
  }
  return encode(weights, {stored(best.scale, dtype), stored(best.offset, dtype)}, kLevels, codes);
}

}  // namespace milane::transforms

#include "nn/models/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

namespace milane::nn {
namespace {

double positive_real(const Field& field, std::optional<double> fallback = {}) {
  const double value = field.real(fallback);
  if (value < 1e-6 || value > 1e30) field.reject("is too small or too large");
  return value;
}

/// Llama 3 slows the long waves, keeps the short ones, and blends those between.
void stretch_long_waves(const Field& scaling, std::int64_t positions,
                        std::vector<float>& frequencies) {
  const double factor = positive_real(scaling["factor"]);
  const double low = positive_real(scaling["low_freq_factor"]);
  const double high = positive_real(scaling["high_freq_factor"]);
  const double trained = scaling["original_max_position_embeddings"].real(positions);
  if (high < low) scaling["high_freq_factor"].reject("is below \"low_freq_factor\"");
  for (float& frequency : frequencies) {
    const double turns = trained * frequency / (2 * std::numbers::pi);
    if (turns >= high) continue;
    const double kept = turns <= low ? 0 : (turns - low) / (high - low);
    frequency = static_cast<float>(frequency * ((1 - kept) / factor + kept));
  }
}

}  // namespace

std::vector<float> read_rotary(const Field& json, std::int64_t head_width, std::int64_t positions) {
  const Field scaling = json[json["rope_scaling"] ? "rope_scaling" : "rope_parameters"];
  json["rope_interleaved"].allow_only(false);
  json["partial_rotary_factor"].allow_only(1);
  scaling["partial_rotary_factor"].allow_only(1);
  if (head_width % 2 != 0) json.reject("has heads of odd width, which cannot be rotated in pairs");

  // In fp32, as PyTorch has them: far positions multiply any difference.
  const auto base = static_cast<float>(
      positive_real(scaling["rope_theta"], positive_real(json["rope_theta"], 10000)));
  std::vector<float> frequencies;
  for (std::int64_t i = 0; i < head_width; i += 2)
    frequencies.push_back(1 /
                          std::pow(base, static_cast<float>(i) / static_cast<float>(head_width)));

  const Field type = scaling[scaling["rope_type"] ? "rope_type" : "type"];
  if (type.text("") == "llama3") {
    stretch_long_waves(scaling, positions, frequencies);
  } else if (type.text("") == "linear") {
    const auto factor = static_cast<float>(positive_real(scaling["factor"]));
    for (float& frequency : frequencies) frequency /= factor;
  } else {
    type.allow_only("default");
  }
  return frequencies;
}

void fill_rotary(std::span<const float> frequencies, std::int64_t first, std::span<float> cos,
                 std::span<float> sin) {
  const std::size_t half = frequencies.size();
  for (std::size_t row = 0; row < cos.size(); row += 2 * half, ++first) {
    for (std::size_t i = 0; i < half; ++i) {
      const float angle = static_cast<float>(first) * frequencies[i];
      cos[row + i] = cos[row + half + i] = std::cos(angle);
      sin[row + half + i] = std::sin(angle);
      sin[row + i] = -sin[row + half + i];
    }
  }
}

}  // namespace milane::nn

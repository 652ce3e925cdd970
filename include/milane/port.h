#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "milane/tensor.h"

namespace milane {

/// The order of an image port's channels. Its tensor is [1, channels, height, width].
enum class ColorLayout : std::uint8_t { none, grayscale, grayscale_fp16, rgb, bgr };

/// The shapes that a flexible input accepts: a list of them, or a range for each axis.
struct FlexibleShape {
  Shape default_shape;
  std::vector<Shape> enumerated;
  /// Inclusive bounds; an upper bound of `kUnknown` means none.
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;

  bool operator==(const FlexibleShape&) const = default;
};

/// An input, output or state of a function.
struct Port {
  std::string name;
  DType dtype = DType::fp32;
  Shape shape;  ///< May hold `kUnknown`.
  std::optional<FlexibleShape> flexible;
  ColorLayout color = ColorLayout::none;
  /// Fills an optional input that is left out.
  std::optional<double> default_value;
  /// A classifier's dictionary: the output holds one probability for each of these labels.
  std::optional<Tensor> labels;
};

}  // namespace milane

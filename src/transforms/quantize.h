#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "mil/ir.h"
#include "milane/builder.h"

namespace milane::transforms {

enum class Quantization : std::uint8_t {
  none,
  int8,  ///< Symmetric, with a scale for each output channel.
  int4,  ///< With a scale and an offset for each block of 32 weights along axis 1.
};

/// "int8", "int4", or "none" (also as empty text). Throws for anything else.
Quantization parse_quantization(std::string_view name);
std::string_view name_of(Quantization quantization);

/// The arguments of a `constexpr_blockwise_shift_scale`: a weight is `scale * (data - offset)`.
struct QuantizedWeight {
  Tensor data;
  Tensor scale;
  std::optional<Tensor> offset;  ///< Of the scale's type and shape.
  /// One for each place along axis 1. The weight was divided by it, so its input is multiplied.
  std::optional<Tensor> input_scale;
};

/// Axis 0 of `weight`, which has two axes or more, holds the output channels. `dtype`, fp16 or
/// fp32, is that of the scales and so of the decoded weight. The scales are searched for the least
/// squared error. Throws for a weight that is not finite.
QuantizedWeight quantize(const Tensor& weight, Quantization quantization, DType dtype);

/// As `quantize`, for a weight that is summed along axis 1. For int4 it first evens out the sizes
/// along that axis, since a large column coarsens every block that it crosses.
QuantizedWeight quantize_projection(const Tensor& weight, Quantization quantization, DType dtype);

/// `x` as a `linear` with `weight` needs it.
Var scale_input(Var x, const QuantizedWeight& weight);

/// The op that decodes `weight`. The builder's opset is ios18.
Var dequantize(Builder& b, const QuantizedWeight& weight);

/// Quantizes the large constant weights of `linear`, `matmul` and `conv`. The result is of opset
/// ios18. A weight whose file is absent gets arguments without data.
mil::FunctionPtr quantize(const mil::Function& function, Quantization quantization);

}  // namespace milane::transforms

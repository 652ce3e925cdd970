#pragma once

// The geometry of sliding windows, products and reductions, with every default and padding mode
// resolved. Each function throws if the op's arguments do not fit together. Operands must be
// ranked; a size that depends on an unknown axis is `kUnknown`.

#include <array>
#include <cstdint>
#include <vector>

#include "mil/ir.h"

namespace milane::mil {

/// One spatial axis. Tap `t` of output `o` reads input `o * stride + t * dilation - pad_before`.
/// For `conv_transpose`, input and output change places in that rule, and the pads crop the output.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  /// With `ceil_mode` the last window may reach past it. Negative where the output of a
  /// `conv_transpose` is longer than its taps reach.
  std::int64_t pad_after = 0;

  /// From the first tap to the last.
  std::int64_t extent() const;
};

struct Window {
  std::int64_t batch = 1;
  std::int64_t in_channels = 1;
  std::int64_t out_channels = 1;
  std::int64_t groups = 1;       ///< 1 for a pool.
  std::vector<WindowAxis> axes;  ///< One to three, outermost first.

  Shape output_shape() const;
  /// Depth, height and width: `axes`, after as many of length 1 as it takes.
  std::array<WindowAxis, 3> as_3d() const;
};

/// Of `conv`, `conv_quantized`, `conv_transpose`, `avg_pool`, `max_pool` or `l2_pool`.
Window window_of(const Op& op);

/// `batch` products of an [m, k] and a [k, n] matrix. A vector counts as one row or one column.
struct MatmulDims {
  Shape x_batch;  ///< The leading axes of each operand, which broadcast to `batch`.
  Shape y_batch;
  Shape batch;
  std::int64_t m = 1;
  std::int64_t k = 1;
  std::int64_t n = 1;
  bool transpose_x = false;  ///< Stored as [k, m].
  bool transpose_y = false;  ///< Stored as [n, k], as the weight of `linear` always is.
  Shape output_shape;
};

/// Of `matmul` or `linear`.
MatmulDims matmul_dims(const Op& op);

/// The axes of `x` that a `reduce_*`, `softmax`, `layer_norm`, `instance_norm` or `l2_norm` works
/// along: ascending, distinct and counted from 0.
std::vector<int> reduction_axes(const Op& op);

}  // namespace milane::mil

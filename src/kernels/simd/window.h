#pragma once

// Convolutions and pools on channels-last images. Every output is dense, with channels last.

#include <array>
#include <cstdint>
#include <vector>

#include "base/thread_pool.h"
#include "kernels/simd/matmul.h"
#include "mil/window.h"

namespace milane::kernels::simd {

/// A window over an input whose channels are contiguous.
struct Sliding {
  /// `strides` are the input's, in MIL's order of axes.
  Sliding(const mil::Window& window, const Shape& strides, bool transposed = false);

  std::int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  std::int64_t pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }

  std::int64_t batch;
  std::int64_t channels;
  std::int64_t groups;
  bool transposed;
  std::array<mil::WindowAxis, 3> axes;
  std::int64_t batch_stride;
  std::array<std::int64_t, 3> steps{};
};

/// `product` has a row for each output pixel, a column for each output channel of a group, and a
/// batch item for each group. Its depth runs over the taps and, within one, a group's channels.
/// Its left operand is left out.
void convolve(const Sliding& window, const float* input, const Product& product, ThreadPool& pool);

/// One filter for each channel. `weights` is [taps, channels].
void convolve_depthwise(const Sliding& window, const float* input, const float* weights,
                        const Epilogue& epilogue, float* output, ThreadPool& pool);

enum class Pooling : std::uint8_t { maximum, average_with_padding, average_without_padding };

void pool_window(const Sliding& window, Pooling kind, const float* input, float* output,
                 ThreadPool& pool);

}  // namespace milane::kernels::simd

#pragma once

// Winograd's F(4x4, 3x3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks": a tile of 4 x 4 outputs costs 36 multiplications a channel pair instead of 144.

#include <array>
#include <cstdint>

#include "kernels/simd/window.h"

namespace milane::kernels::simd {

bool suits_winograd(const Sliding& window, std::int64_t out_channels);
void convolve_winograd(const Sliding& window, const float* input, const Product& product,
                       ThreadPool& pool);

// The three transforms. A transformed tile has 6 x 6 points, `stride` floats apart. Channel counts
// are whole vectors.

/// `pixels` is the input tile in row-major order.
void winograd_input(const std::array<const float*, 36>& pixels, std::int64_t channels, float* out,
                    std::int64_t stride);

/// The six points of row `row`, from `count` floats of each tap, less the factors that
/// `winograd_output` applies.
void winograd_filter(const std::array<const float*, 9>& taps, int row, std::int64_t count,
                     float* out, std::int64_t stride);

/// The part of an output tile that lies inside the image.
struct OutputTile {
  float* corner;
  std::int64_t row_stride;
  std::int64_t pixel_stride;
  std::int64_t rows;
  std::int64_t columns;
};

/// Applies all of `epilogue` but its activation.
void winograd_output(const float* points, std::int64_t stride, std::int64_t channels,
                     const Epilogue& epilogue, const OutputTile& tile);

}  // namespace milane::kernels::simd

// A convolution is a matrix product whose left operand, the patches, is made one block at a time
// in the cache.
#include <algorithm>
#include <cstring>

#include "kernels/simd/window.h"
#include "kernels/simd/winograd.h"

namespace milane::kernels::simd {
namespace {

constexpr std::int64_t kOutside = -1;

class Patches final : public RowSource {
 public:
  Patches(const Sliding& window, const float* input)
      : w_(window), input_(input), channels_(w_.channels / w_.groups) {
    const bool adjacent = !w_.transposed && w_.axes[2].dilation == 1 && w_.steps[2] == channels_;
    run_ = adjacent ? w_.axes[2].kernel : 1;
  }

  void load(std::int64_t offset, std::int64_t row, std::int64_t rows, std::int64_t first,
            std::int64_t depth, float* to, std::int64_t to_stride) const override {
    // One line of output pixels at a time, and within it one run of taps at a time.
    const std::int64_t length = run_ * channels_;
    for (const std::int64_t end = row + rows; row < end;) {
      const std::int64_t x = row % w_.axes[2].output;
      const std::int64_t count = std::min(end - row, w_.axes[2].output - x);
      for (std::int64_t at = first; at < first + depth;) {
        const std::int64_t begin = at % length;
        const Piece piece{at / length * run_, begin, std::min(length, begin + first + depth - at)};
        load_piece(input_ + offset, row / w_.axes[2].output, x, count, piece, to + (at - first),
                   to_stride);
        at += piece.end - piece.begin;
      }
      row += count;
      to += count * to_stride;
    }
  }

 private:
  /// Elements [begin, end) of the run that starts at `tap`.
  struct Piece {
    std::int64_t tap;
    std::int64_t begin;
    std::int64_t end;
  };

  /// The input position that a tap of an output reads.
  std::int64_t source(const mil::WindowAxis& axis, std::int64_t output, std::int64_t tap) const {
    std::int64_t at = output * axis.stride + tap * axis.dilation - axis.pad_before;
    if (w_.transposed) {
      at = output + axis.pad_before - tap * axis.dilation;
      at = at % axis.stride == 0 ? at / axis.stride : kOutside;
    }
    return at >= 0 && at < axis.input ? at : kOutside;
  }

  void load_piece(const float* input, std::int64_t line, std::int64_t x, std::int64_t count,
                  const Piece& piece, float* to, std::int64_t to_stride) const {
    const auto& [deep, high, wide] = w_.axes;
    const std::int64_t plane = line / high.output;
    const std::int64_t z = source(deep, plane % deep.output, piece.tap / wide.kernel / high.kernel);
    const std::int64_t y = source(high, line % high.output, piece.tap / wide.kernel % high.kernel);
    const std::int64_t length = piece.end - piece.begin;
    const std::int64_t origin =
        plane / deep.output * w_.batch_stride + z * w_.steps[0] + y * w_.steps[1];
    for (const std::int64_t end = x + count; x < end; ++x, to += to_stride) {
      std::int64_t column = x * wide.stride - wide.pad_before;
      std::int64_t low = std::max(piece.begin, -column * channels_);
      std::int64_t limit = std::min(piece.end, (wide.input - column) * channels_);
      if (run_ == 1) {
        column = source(wide, x, piece.tap % wide.kernel);
        low = piece.begin;
        limit = column == kOutside ? low : piece.end;
      }
      if (z == kOutside || y == kOutside) limit = low;
      if (limit - low < length) std::fill_n(to, length, 0.0F);
      if (limit > low) {
        std::memcpy(to + (low - piece.begin), input + (origin + column * w_.steps[2] + low),
                    (limit - low) * sizeof(float));
      }
    }
  }

  const Sliding& w_;
  const float* input_;
  std::int64_t channels_;
  std::int64_t run_;  // Taps that lie side by side in memory.
};

}  // namespace

Sliding::Sliding(const mil::Window& window, const Shape& strides, bool is_transposed)
    : batch(window.batch),
      channels(window.in_channels),
      groups(window.groups),
      transposed(is_transposed),
      axes(window.as_3d()),
      batch_stride(strides[0]) {
  std::copy_backward(strides.begin() + 2, strides.end(), steps.end());
}

void convolve(const Sliding& window, const float* input, const Product& product, ThreadPool& pool) {
  if (suits_winograd(window, product.columns)) {
    convolve_winograd(window, input, product, pool);
    return;
  }
  const Patches patches(window, input);
  Product whole = product;
  whole.source = &patches;
  multiply(whole, pool);
}

}  // namespace milane::kernels::simd

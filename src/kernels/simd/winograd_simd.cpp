// The transforms for the interpolation points 0, 1, -1, 2, -2 and infinity.
#include "kernels/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

using Six = std::array<Vector, 6>;
using Four = std::array<Vector, 4>;

HWY_INLINE Vector plus(Vector a, float factor, Vector b) { return hn::MulAdd(splat(factor), b, a); }

HWY_INLINE Six input_line(const Six& d) {
  const Vector even_one = plus(d[4], -4, d[2]);
  const Vector odd_one = plus(d[3], -4, d[1]);
  const Vector even_two = d[4] - d[2];
  const Vector odd_two = d[3] - d[1];
  return {plus(plus(d[4], -5, d[2]), 4, d[0]),
          even_one + odd_one,
          even_one - odd_one,
          plus(even_two, 2, odd_two),
          plus(even_two, -2, odd_two),
          plus(plus(d[5], -5, d[3]), 4, d[1])};
}

/// With the filter transform's factors 1/4, -1/6, -1/6, 1/24, 1/24 and 1, which cost less here.
HWY_INLINE Four output_line(const Six& m) {
  const Vector sum_one = (m[1] + m[2]) * splat(-1.0F / 6);
  const Vector difference_one = (m[1] - m[2]) * splat(-1.0F / 6);
  const Vector sum_two = m[3] + m[4];
  const Vector difference_two = m[3] - m[4];
  return {plus(plus(sum_one, 1.0F / 24, sum_two), 0.25F, m[0]),
          plus(difference_one, 1.0F / 12, difference_two), plus(sum_one, 1.0F / 6, sum_two),
          plus(difference_one, 1.0F / 3, difference_two) + m[5]};
}

/// The value at the row's point of the polynomial whose coefficients are a column of the filter.
template <int Row>
HWY_INLINE Vector filter_column(const std::array<const float*, 9>& taps, int column,
                                std::int64_t at) {
  constexpr float kPoint = std::array<float, 6>{0, 1, -1, 2, -2, 0}[Row];
  if constexpr (Row == 0) return load(taps[column] + at);
  if constexpr (Row == 5) return load(taps[6 + column] + at);
  return plus(plus(load(taps[column] + at), kPoint, load(taps[3 + column] + at)), kPoint * kPoint,
              load(taps[6 + column] + at));
}

template <int Row>
void filter_row(std::array<const float*, 9> taps, std::int64_t count, float* out,
                std::int64_t stride) {
  for (std::int64_t at = 0; at < count; at += kLanes) {
    const Vector a = filter_column<Row>(taps, 0, at);
    const Vector b = filter_column<Row>(taps, 1, at);
    const Vector c = filter_column<Row>(taps, 2, at);
    const Vector even_one = a + c;
    const Vector even_two = plus(a, 4, c);
    const Six points{a, even_one + b, even_one - b, plus(even_two, 2, b), plus(even_two, -2, b), c};
    MILANE_UNROLL for (int j = 0; j < 6; ++j) store(points[j], out + j * stride + at);
  }
}

}  // namespace

void transform_input(const std::array<const float*, 36>& pixels, std::int64_t channels, float* out,
                     std::int64_t stride) {
  for (std::int64_t at = 0; at < channels; at += kLanes) {
    std::array<Six, 6> rows;
    Six line;
    for (int i = 0; i < 6; ++i) {
      MILANE_UNROLL for (int j = 0; j < 6; ++j) line[j] = load(pixels[i * 6 + j] + at);
      rows[i] = input_line(line);
    }
    for (int j = 0; j < 6; ++j) {
      MILANE_UNROLL for (int i = 0; i < 6; ++i) line[i] = rows[i][j];
      line = input_line(line);
      MILANE_UNROLL for (int i = 0; i < 6; ++i) store(line[i], out + (i * 6 + j) * stride + at);
    }
  }
}

void transform_filter(const std::array<const float*, 9>& taps, int row, std::int64_t count,
                      float* out, std::int64_t stride) {
  static constexpr std::array kByRow = {filter_row<0>, filter_row<1>, filter_row<2>,
                                        filter_row<3>, filter_row<4>, filter_row<5>};
  kByRow[row](taps, count, out, stride);
}

void transform_output(const float* points, std::int64_t stride, std::int64_t channels,
                      const Epilogue& epilogue, const OutputTile& tile) {
  const Vector scale = splat(epilogue.scale);
  const Vector low = splat(epilogue.low);
  const Vector high = splat(epilogue.high);
  for (std::int64_t at = 0; at < channels; at += kLanes) {
    const Vector bias = epilogue.bias != nullptr ? load(epilogue.bias + at) : zeros();
    std::array<Four, 6> columns;
    Six line;
    for (int j = 0; j < 6; ++j) {
      MILANE_UNROLL for (int i = 0; i < 6; ++i) line[i] = load(points + (i * 6 + j) * stride + at);
      columns[j] = output_line(line);
    }
    for (std::int64_t i = 0; i < tile.rows; ++i) {
      MILANE_UNROLL for (int j = 0; j < 6; ++j) line[j] = columns[j][i];
      const Four sums = output_line(line);
      MILANE_UNROLL for (int j = 0; j < 4; ++j) {
        if (j >= tile.columns) break;
        const std::int64_t offset = i * tile.row_stride + j * tile.pixel_stride + at;
        Vector y = hn::MulAdd(sums[j], scale, bias);
        if (epilogue.residual != nullptr) y += load(epilogue.residual + offset);
        store(at_most(at_least(y, low), high), tile.corner + offset);
      }
    }
  }
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(transform_input);
HWY_EXPORT(transform_filter);
HWY_EXPORT(transform_output);

void winograd_input(const std::array<const float*, 36>& pixels, std::int64_t channels, float* out,
                    std::int64_t stride) {
  HWY_DYNAMIC_DISPATCH(transform_input)(pixels, channels, out, stride);
}

void winograd_filter(const std::array<const float*, 9>& taps, int row, std::int64_t count,
                     float* out, std::int64_t stride) {
  HWY_DYNAMIC_DISPATCH(transform_filter)(taps, row, count, out, stride);
}

void winograd_output(const float* points, std::int64_t stride, std::int64_t channels,
                     const Epilogue& epilogue, const OutputTile& tile) {
  HWY_DYNAMIC_DISPATCH(transform_output)(points, stride, channels, epilogue, tile);
}

}  // namespace milane::kernels::simd
#endif

#include "kernels/simd/rows.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/rows_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

// No lane adds more terms than this in a row, so that long sums keep their precision.
constexpr std::int64_t kTermsPerRun = 128;
constexpr int kChains = 4;

template <Reduction Kind>
struct Reducer {
  static constexpr bool kSums = Kind != Reduction::maximum && Kind != Reduction::minimum;
  static constexpr float kNeutral = kSums ? 0 : Kind == Reduction::maximum ? -INFINITY : INFINITY;

  static HWY_INLINE Vector merge(Vector a, Vector b) {
    if constexpr (kSums) return a + b;
    return Kind == Reduction::maximum ? maximum(a, b) : minimum(a, b);
  }

  static HWY_INLINE Vector take(Vector total, Vector x) {
    if constexpr (Kind == Reduction::sum_of_squares) return hn::MulAdd(x, x, total);
    return merge(total, Kind == Reduction::sum_of_sizes ? hn::Abs(x) : x);
  }

  static HWY_INLINE float finish(Vector total) {
    if constexpr (kSums) return sum_of_lanes(total);
    if (!hn::AllFalse(kFloats, hn::IsNaN(total))) return NAN;
    return hn::GetLane(Kind == Reduction::maximum ? hn::MaxOfLanes(kFloats, total)
                                                  : hn::MinOfLanes(kFloats, total));
  }
};

/// Reduces values - shift.
template <Reduction Kind, bool Shifted = false>
HWY_INLINE float reduce(const float* values, std::int64_t count, float shift = 0) {
  using R = Reducer<Kind>;
  const auto term = [&](Vector x) HWY_ATTR { return Shifted ? x - splat(shift) : x; };
  Vector total = splat(R::kNeutral);
  std::int64_t i = 0;
  while (i + kChains * kLanes <= count) {
    std::array<Vector, kChains> chains;
    chains.fill(splat(R::kNeutral));
    const std::int64_t end = std::min(count, i + kTermsPerRun * kChains * kLanes);
    for (; i + kChains * kLanes <= end; i += kChains * kLanes) {
      MILANE_UNROLL for (int c = 0; c < kChains; ++c) {
        chains[c] = R::take(chains[c], term(load(values + i + c * kLanes)));
      }
    }
    const Vector run = R::merge(R::merge(chains[0], chains[1]), R::merge(chains[2], chains[3]));
    total = R::merge(total, run);
  }
  for (; i + kLanes <= count; i += kLanes) total = R::take(total, term(load(values + i)));
  if (i < count) {
    total = R::take(total, term(load_first(values + i, count - i, R::kNeutral + shift)));
  }
  return R::finish(total);
}

template <Reduction Kind>
float reduce_whole(const float* values, std::int64_t count) {
  return reduce<Kind>(values, count);
}

template <Reduction Kind>
void reduce_down(const float* values, std::int64_t rows, std::int64_t columns, std::int64_t stride,
                 float* out) {
  using R = Reducer<Kind>;
  constexpr std::int64_t kStrip = 256;
  std::array<float, kStrip> run;
  std::fill_n(out, columns, R::kNeutral);
  for (std::int64_t column = 0; column < columns; column += kStrip) {
    const std::int64_t width = std::min(kStrip, columns - column);
    for (std::int64_t first = 0; first < rows; first += kTermsPerRun) {
      std::fill_n(run.data(), width, R::kNeutral);
      for (std::int64_t row = first; row < std::min(rows, first + kTermsPerRun); ++row) {
        transform(run.data(), width, R::take, run.data(), values + row * stride + column);
      }
      transform(out + column, width, R::merge, out + column, run.data());
    }
  }
}

}  // namespace

float rows_reduce(Reduction reduction, const float* values, std::int64_t count) {
  using enum Reduction;
  static constexpr std::array kByKind = {reduce_whole<sum>, reduce_whole<sum_of_squares>,
                                         reduce_whole<sum_of_sizes>, reduce_whole<maximum>,
                                         reduce_whole<minimum>};
  return kByKind[static_cast<int>(reduction)](values, count);
}

void rows_reduce_columns(Reduction reduction, const float* values, std::int64_t rows,
                         std::int64_t columns, std::int64_t stride, float* out) {
  using enum Reduction;
  static constexpr std::array kByKind = {reduce_down<sum>, reduce_down<sum_of_squares>,
                                         reduce_down<sum_of_sizes>, reduce_down<maximum>,
                                         reduce_down<minimum>};
  kByKind[static_cast<int>(reduction)](values, rows, columns, stride, out);
}

float rows_exponentiate(const float* values, float largest, float* out, std::int64_t count) {
  const Vector shift = splat(largest);
  Vector total = zeros();
  std::int64_t i = 0;
  while (i + kLanes <= count) {
    Vector run = zeros();
    for (const auto end = std::min(count, i + kTermsPerRun * kLanes); i + kLanes <= end;
         i += kLanes) {
      const Vector power = exp_bounded(load(values + i) - shift);
      store(power, out + i);
      run += power;
    }
    total += run;
  }
  if (i < count) {
    const Vector power = exp_bounded(load_first(values + i, count - i, -INFINITY) - shift);
    store_first(power, out + i, count - i);
    total += power;
  }
  return sum_of_lanes(total);
}

void rows_softmax(const float* values, float* out, std::int64_t count) {
  const float largest = reduce_whole<Reduction::maximum>(values, count);
  const Vector scale = splat(1 / rows_exponentiate(values, largest, out, count));
  transform(out, count, [&](Vector x) HWY_ATTR { return x * scale; }, out);
}

void rows_blend(const float* low, const float* high, float weight, float* out, std::int64_t count) {
  const Vector of_low = splat(1 - weight);
  const Vector of_high = splat(weight);
  const auto blend = [=](Vector a, Vector b)
                         HWY_ATTR { return hn::MulAdd(b, of_high, a * of_low); };
  transform(out, count, blend, low, high);
}

void rows_normalize(const Normalization& how, const float* values, float* out, std::int64_t count) {
  const auto length = static_cast<float>(count);
  const float mean = how.centered ? reduce_whole<Reduction::sum>(values, count) / length : 0;
  const float variance = reduce<Reduction::sum_of_squares, true>(values, count, mean) / length;
  const Vector shift = splat(mean);
  const Vector scale = splat(1 / std::sqrt(variance + how.epsilon));
  const auto unit = [&](Vector x) HWY_ATTR { return (x - shift) * scale; };
  const auto scaled = [&](Vector x, Vector gamma) HWY_ATTR { return unit(x) * gamma; };
  const auto shifted = [&](Vector x, Vector beta) HWY_ATTR { return unit(x) + beta; };
  const auto affine = [&](Vector x, Vector gamma, Vector beta)
                          HWY_ATTR { return hn::MulAdd(unit(x), gamma, beta); };
  if (how.gamma != nullptr && how.beta != nullptr) {
    transform(out, count, affine, values, how.gamma, how.beta);
  } else if (how.gamma != nullptr) {
    transform(out, count, scaled, values, how.gamma);
  } else if (how.beta != nullptr) {
    transform(out, count, shifted, values, how.beta);
  } else {
    transform(out, count, unit, values);
  }
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(rows_reduce);
HWY_EXPORT(rows_reduce_columns);
HWY_EXPORT(rows_exponentiate);
HWY_EXPORT(rows_softmax);
HWY_EXPORT(rows_blend);
HWY_EXPORT(rows_normalize);

float reduce_row(Reduction reduction, const float* values, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(rows_reduce)(reduction, values, count);
}

void reduce_columns(Reduction reduction, const float* values, std::int64_t rows,
                    std::int64_t columns, std::int64_t stride, float* out) {
  HWY_DYNAMIC_DISPATCH(rows_reduce_columns)(reduction, values, rows, columns, stride, out);
}

float exponentiate(const float* values, float largest, float* out, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(rows_exponentiate)(values, largest, out, count);
}

void softmax_row(const float* values, float* out, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(rows_softmax)(values, out, count);
}

void blend_rows(const float* low, const float* high, float weight, float* out, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(rows_blend)(low, high, weight, out, count);
}

void normalize_row(const Normalization& how, const float* values, float* out, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(rows_normalize)(how, values, out, count);
}

}  // namespace milane::kernels::simd
#endif

// Transcendental functions of a vector, within a few units in the last place of fp32.
// The polynomials of exp, log and tanh are those of Moshier's Cephes library; erf's is Eigen's.
#if defined(MILANE_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILANE_SIMD_MATH_INL_H
#undef MILANE_SIMD_MATH_INL_H
#else
#define MILANE_SIMD_MATH_INL_H
#endif

#include <limits>
#include <numbers>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {

// ln 2 in two parts, the first so short that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375F;  // NOLINT(modernize-use-std-numbers)
constexpr float kLn2Low = -2.12194440e-4F;

/// Horner's rule, from the highest coefficient down.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// e^x for x up to 88. Results too small to be normal are zero: subnormals are slow to multiply.
HWY_INLINE Vector exp_bounded(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with the bias.
  const Vector shifter = splat(0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Vector n = shifted - shifter;
  const Vector r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  const Vector mantissa = polynomial(r, 1.9875691500e-4F, 1.3981999507e-3F, 8.3334519073e-3F,
                                     4.1665795894e-2F, 1.6666665459e-1F, 0.5F, 1.0F, 1.0F);
  const Vector power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
  return hn::IfThenZeroElse(x < splat(-87.0F), mantissa * power);
}

HWY_INLINE Vector exp(Vector x) {
  // The last finite results, and overflow, come from e^(x - 1) * e.
  const auto large = x > splat(88.0F);
  const Vector y = exp_bounded(hn::IfThenElse(large, at_most(x, splat(89.0F)) - splat(1), x));
  return hn::IfThenElse(large, y * splat(std::numbers::e_v<float>), y);
}

HWY_INLINE Vector log(Vector x) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto subnormal = x < splat(std::numeric_limits<float>::min());
  const auto bits = hn::BitCast(kInts, hn::IfThenElse(subnormal, x * splat(0x1p23F), x));
  // x = 2^n * (1 + f), with 1 + f between the roots of 1/2 and 2.
  const auto exponent = hn::ShiftRight<23>(bits - hn::Set(kInts, 0x3f3504f3));
  const Vector f = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent)) - splat(1);
  const Vector n = hn::ConvertTo(kFloats, exponent) - hn::IfThenElseZero(subnormal, splat(23));
  const Vector series = polynomial(f, 7.0376836292e-2F, -1.1514610310e-1F, 1.1676998740e-1F,
                                   -1.2420140846e-1F, 1.4249322787e-1F, -1.6668057665e-1F,
                                   2.0000714765e-1F, -2.4999993993e-1F, 3.3333331174e-1F, -0.5F);
  Vector y = hn::MulAdd(series, f * f, n * splat(kLn2Low)) + f;
  y = hn::MulAdd(n, splat(kLn2High), y);
  y = hn::IfThenElse(x < splat(kInfinity), y, x);
  y = hn::IfThenElse(x == zeros(), splat(-kInfinity), y);
  return hn::IfThenElse(x < zeros(), hn::NaN(kFloats), y);
}

/// numerator / (1 + e^-x)
HWY_INLINE Vector over_logistic(Vector numerator, Vector x) {
  const Vector y = numerator / (splat(1) + exp_bounded(hn::Neg(x)));
  return hn::IfThenZeroElse(x < splat(-87.0F), y);
}

HWY_INLINE Vector sigmoid(Vector x) { return over_logistic(splat(1), x); }
HWY_INLINE Vector silu(Vector x) { return over_logistic(x, x); }

HWY_INLINE Vector tanh(Vector x) {
  const Vector square = x * x;
  const Vector series = polynomial(square, -5.70498872745e-3F, 2.06390887954e-2F,
                                   -5.37397155531e-2F, 1.33314422036e-1F, -3.33332819422e-1F);
  const Vector size = at_most(hn::Abs(x), splat(10));
  const Vector far = splat(1) - splat(2) / (exp_bounded(size + size) + splat(1));
  return hn::IfThenElse(size < splat(0.625F), hn::MulAdd(series * square, x, x),
                        hn::CopySign(far, x));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector square = x * x;
  const Vector odd =
      polynomial(square, -2.72614225801306e-10F, 2.77068142495902e-08F, -2.10102402082508e-06F,
                 -5.69250639462346e-05F, -7.34990630326855e-04F, -2.95459980854025e-03F,
                 -1.60960333262415e-02F);
  const Vector even =
      polynomial(square, -1.45660718464996e-05F, -2.13374055278905e-04F, -1.68282697438203e-03F,
                 -7.37332916720468e-03F, -1.42647390514189e-02F);
  return hn::IfThenElse(square > splat(15), hn::CopySignToAbs(splat(1), x), x * odd / even);
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector half = x * splat(0.5F);
  return hn::MulAdd(half, erf(x * splat(std::numbers::sqrt2_v<float> / 2)), half);
}

/// x (1 + tanh u) / 2 is x / (1 + e^-2u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
HWY_INLINE Vector gelu_tanh(Vector x) {
  constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return over_logistic(x, x * polynomial(x * x, kSlope * 0.044715F, kSlope));
}

/// The nearest fp16 value, ties to even. Arithmetic, so that every target rounds alike.
HWY_INLINE Vector round_to_half(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector infinity = hn::Inf(kFloats);
  // Adding 2^13 times the leading bit pushes out all that fp16 cannot hold.
  const Vector leading = hn::Min(hn::Max(hn::And(size, infinity), splat(0x1p-14F)), splat(0x1p16F));
  const Vector shifter = leading * splat(0x1p13F);
  const Vector rounded = (size + shifter) - shifter;
  return hn::CopySign(hn::IfThenElse(rounded > splat(65504), infinity, rounded), x);
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The vector type of the current target, and loads and stores that respect an array's end.
// Highway includes this file once for each target, hence the toggling guard.
#if defined(MILANE_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILANE_SIMD_VECTOR_INL_H
#undef MILANE_SIMD_VECTOR_INL_H
#else
#define MILANE_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "base/numbers.h"

// Accumulators stay in registers only if the loops over them are unrolled.
#ifndef MILANE_UNROLL
#define MILANE_UNROLL _Pragma("GCC unroll 8")
#endif

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

constexpr Floats kFloats;
constexpr Ints kInts;
constexpr std::int64_t kLanes = hn::MaxLanes(kFloats);

// A tile of 6 rows keeps 6 x kPanelVectors sums in registers, beside kPanelVectors of the right
// operand and a broadcast of the left: 15 of 16 registers, or 29 of the 32 of AVX-512 and NEON.
constexpr int kPanelVectors = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES >= 64 ? 4 : 2;
constexpr std::int64_t kPanelWidth = kPanelVectors * kLanes;

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector zeros() { return hn::Zero(kFloats); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }

// Where the processor cannot convert fp16, Highway's stand-in neither rounds nor knows infinity.
constexpr bool kNativeHalves = HWY_TARGET == HWY_NEON || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2);
constexpr hn::Rebind<hwy::float16_t, Floats> kHalves;

HWY_INLINE Vector load_wide(const float* from) { return load(from); }

HWY_INLINE Vector load_wide(const bool* from) {
  const hn::Rebind<std::uint8_t, Floats> bytes;
  const auto flags = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from));
  return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, flags));
}

HWY_INLINE Vector load_wide(const Half* from) {
  if constexpr (kNativeHalves) {
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
    return hn::PromoteTo(kFloats, hn::LoadU(kHalves, halves));
  }
  std::array<float, kLanes> lanes;
  for (std::int64_t i = 0; i < kLanes; ++i) lanes[i] = to_float(from[i]);
  return load(lanes.data());
}

/// The first `count` lanes from memory, and `fill` in the rest.
HWY_INLINE Vector load_first(const float* from, std::int64_t count, float fill = 0) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) {
    const auto first = hn::FirstN(kFloats, count);
    return hn::IfThenElse(first, hn::MaskedLoad(first, kFloats, from), splat(fill));
  }
  std::array<float, kLanes> lanes;
  store(splat(fill), lanes.data());
  for (std::int64_t i = 0; i < kLanes; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return load(lanes.data());
}

HWY_INLINE void store_first(Vector value, float* to, std::int64_t count) {
  std::array<float, kLanes> lanes;
  store(value, lanes.data());
  for (std::int64_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
}

HWY_INLINE float sum_of_lanes(Vector value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

// Bounds that let a NaN in `value` through. x86 returns the second operand if either is one.
HWY_INLINE Vector at_least(Vector value, Vector low) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3) return hn::Max(low, value);
  return hn::IfThenElse(value < low, low, value);
}

HWY_INLINE Vector at_most(Vector value, Vector high) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3) return hn::Min(high, value);
  return hn::IfThenElse(value > high, high, value);
}

/// The larger and the smaller of two, or NaN if either is.
HWY_INLINE Vector maximum(Vector a, Vector b) {
  return hn::IfThenElse(b == b, at_least(a, b), b);  // NOLINT(misc-redundant-expression)
}

HWY_INLINE Vector minimum(Vector a, Vector b) {
  return hn::IfThenElse(b == b, at_most(a, b), b);  // NOLINT(misc-redundant-expression)
}

/// out[i] = function(in[i]...) for `count` elements.
template <class Function, class... Pointers>
HWY_INLINE void transform(float* out, std::int64_t count, const Function& function,
                          const Pointers*... in) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(function(load(in + i)...), out + i);
  if (i < count) store_first(function(load_first(in + i, count - i)...), out + i, count - i);
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

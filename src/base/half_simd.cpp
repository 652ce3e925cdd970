#include "base/half_simd.h"

#include "base/numbers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "base/half_simd.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace milane::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Without an instruction for it, Highway's conversions neither round nor keep infinities.
constexpr bool kConvertsHalves = (HWY_TARGET & (HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL | HWY_NEON)) != 0;

void widen_halves(const Half* source, float* target, std::int64_t count) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<hwy::float16_t, decltype(d)> d16;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const auto* halves = reinterpret_cast<const hwy::float16_t*>(source);
  std::int64_t i = 0;
  for (; kConvertsHalves && i + lanes <= count; i += lanes) {
    hn::StoreU(hn::PromoteTo(d, hn::LoadU(d16, halves + i)), d, target + i);
  }
  for (; i < count; ++i) target[i] = to_float(source[i]);
}

void narrow_floats(const float* source, Half* target, std::int64_t count) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<hwy::float16_t, decltype(d)> d16;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  auto* halves = reinterpret_cast<hwy::float16_t*>(target);
  std::int64_t i = 0;
  for (; kConvertsHalves && i + lanes <= count; i += lanes) {
    hn::StoreU(hn::DemoteTo(d16, hn::LoadU(d, source + i)), d16, halves + i);
  }
  for (; i < count; ++i) target[i] = to_half(source[i]);
}

void widen_bf16s(const std::uint16_t* source, float* target, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) target[i] = bf16_to_float(source[i]);
}

}  // namespace milane::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane {

HWY_EXPORT(widen_halves);
HWY_EXPORT(narrow_floats);
HWY_EXPORT(widen_bf16s);

void halves_to_floats(const Half* source, float* target, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen_halves)(source, target, count);
}

void floats_to_halves(const float* source, Half* target, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrow_floats)(source, target, count);
}

void bf16s_to_floats(const std::uint16_t* source, float* target, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen_bf16s)(source, target, count);
}

}  // namespace milane
#endif

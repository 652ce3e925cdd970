#include "kernels/simd/update.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/update_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector flushed(Vector x) { return hn::IfThenZeroElse(hn::Abs(x) < splat(1e-30F), x); }

HWY_INLINE void adam_lanes(const AdamStep& s, Vector gradient, Vector& first, Vector& second,
                           Vector& weight) {
  gradient = gradient * splat(s.gradient_scale);
  first = flushed(hn::MulAdd(first, splat(s.beta1), gradient * splat(s.rest1)));
  second = flushed(hn::MulAdd(second, splat(s.beta2), gradient * gradient * splat(s.rest2)));
  const Vector size = hn::MulAdd(hn::Sqrt(second), splat(s.root_scale), splat(s.epsilon));
  weight = hn::NegMulAdd(first / size, splat(s.rate), weight * splat(s.decay));
}

}  // namespace

void update_adam(const AdamStep& given, const float* gradient, float* first, float* second,
                 float* weight, std::int64_t count) {
  const AdamStep step = given;  // A copy, which no store can alias.
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Vector m = load(first + i);
    Vector v = load(second + i);
    Vector w = load(weight + i);
    adam_lanes(step, load(gradient + i), m, v, w);
    store(m, first + i);
    store(v, second + i);
    store(w, weight + i);
  }
  if (const std::int64_t rest = count - i; rest > 0) {
    Vector m = load_first(first + i, rest);
    Vector v = load_first(second + i, rest);
    Vector w = load_first(weight + i, rest);
    adam_lanes(step, load_first(gradient + i, rest), m, v, w);
    store_first(m, first + i, rest);
    store_first(v, second + i, rest);
    store_first(w, weight + i, rest);
  }
}

void update_blend(float keep, float* out, float scale, const float* values, std::int64_t count) {
  if (keep == 0) {
    transform(out, count, [=](Vector x) HWY_ATTR { return flushed(x * splat(scale)); }, values);
    return;
  }
  const auto sum = [=](Vector old, Vector x)
                       HWY_ATTR { return flushed(hn::MulAdd(x, splat(scale), old * splat(keep))); };
  transform(out, count, sum, out, values);
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(update_adam);
HWY_EXPORT(update_blend);

void adam_update(const AdamStep& step, const float* gradient, float* first, float* second,
                 float* weight, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(update_adam)(step, gradient, first, second, weight, count);
}

void blend(float keep, float* out, float scale, const float* values, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(update_blend)(keep, out, scale, values, count);
}

}  // namespace milane::kernels::simd
#endif

#include "worker/peak.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/peak_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::bench::HWY_NAMESPACE {

double run_chains(std::int64_t steps) {
  using namespace kernels::simd::HWY_NAMESPACE;
  // Volatile, so that the compiler can neither merge the chains nor drop them.
  volatile float opaque = 0.5F;
  std::array<std::array<Vector, kPanelVectors>, 6> chains;
  for (auto& row : chains) {
    for (Vector& chain : row) chain = splat(opaque);
  }
  const Vector factor = splat(opaque);
  for (std::int64_t step = 0; step < steps; ++step) {
    MILANE_UNROLL for (auto& row : chains) {
      MILANE_UNROLL for (Vector& chain : row) chain = hn::MulAdd(chain, factor, factor);
    }
  }
  MILANE_UNROLL for (auto& row : chains) {
    MILANE_UNROLL for (const Vector& chain : row) opaque = sum_of_lanes(chain);
  }
  return 2.0 * static_cast<double>(steps * std::ssize(chains) * kPanelWidth);
}

}  // namespace milane::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::bench {

HWY_EXPORT(run_chains);

double saturate_fma(std::int64_t steps) { return HWY_DYNAMIC_DISPATCH(run_chains)(steps); }

}  // namespace milane::bench
#endif

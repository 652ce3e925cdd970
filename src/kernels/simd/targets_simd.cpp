#include <hwy/highway.h>

#include "base/fail.h"
#include "kernels/simd/machine.h"

namespace milane::kernels::simd {

#if HWY_TARGETS == HWY_STATIC_TARGET
// One target needs no dispatch, and so nothing from Highway's library.

std::vector<std::string> targets() { return {hwy::TargetName(HWY_STATIC_TARGET)}; }

void use_target(const std::string& name) {
  if (name != targets().front()) fail("no SIMD target is called '{}'", name);
}

#else
namespace {

/// Asked once: after `use_target`, Highway reports that target alone.
const std::vector<std::int64_t>& target_bits() {
  static const std::vector<std::int64_t> bits = hwy::SupportedAndGeneratedTargets();
  return bits;
}

}  // namespace

std::vector<std::string> targets() {
  std::vector<std::string> names;
  for (const std::int64_t bit : target_bits()) names.emplace_back(hwy::TargetName(bit));
  return names;
}

void use_target(const std::string& name) {
  for (const std::int64_t bit : target_bits()) {
    if (name != hwy::TargetName(bit)) continue;
    hwy::SetSupportedTargetsForTest(bit);
    return;
  }
  fail("no SIMD target is called '{}'", name);
}

#endif

}  // namespace milane::kernels::simd

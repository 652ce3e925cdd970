#pragma once

#include <cstdint>

namespace milane::bench {

/// Keeps one core's FMA units busy with `steps` rounds of independent multiply-adds, on the widest
/// vectors that it has. Returns the floating-point operations done.
double saturate_fma(std::int64_t steps);

}  // namespace milane::bench

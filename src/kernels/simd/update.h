#pragma once

// What training does to contiguous fp32 values between programs. Results too small to matter are
// flushed to zero, since subnormals would slow all that reads them.

#include <cstdint>

namespace milane::kernels::simd {

/// The coefficients of one AdamW step, with the bias corrections folded in.
struct AdamStep {
  float gradient_scale = 1;
  float beta1 = 0;
  float beta2 = 0;
  float rest1 = 1;  ///< 1 - beta1, from more digits than `beta1` has.
  float rest2 = 1;
  float decay = 1;  ///< What a weight is multiplied by.
  float rate = 0;
  float root_scale = 1;  ///< Of the root of the second moment.
  float epsilon = 0;
};

void adam_update(const AdamStep& step, const float* gradient, float* first, float* second,
                 float* weight, std::int64_t count);

/// out = keep * out + scale * values. `out` is not read if `keep` is 0, and may be `values`.
void blend(float keep, float* out, float scale, const float* values, std::int64_t count);

}  // namespace milane::kernels::simd

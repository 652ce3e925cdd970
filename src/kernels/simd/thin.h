#pragma once

// A product with only a few columns would leave most of a panel's lanes empty. It is computed as
// dot products instead, with the vectors along the depth.

#include "kernels/simd/matmul.h"

namespace milane::kernels::simd {

bool is_thin(const Product& product);
void multiply_thin(const Product& product, ThreadPool& pool);

}  // namespace milane::kernels::simd

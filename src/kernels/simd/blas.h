#pragma once

// On a Mac, Accelerate reaches the matrix unit, which NEON code cannot. It is found at run time.
// MILANE_BLAS names another library with `cblas_sgemm`, on any system; an empty value means none.

#include <string>

#include "kernels/simd/matmul.h"

namespace milane::kernels::simd {

bool has_blas();

/// For tests: as if MILANE_BLAS had this value. Throws if the library or its function is missing.
void use_blas(const std::string& library);

/// Computes `product` if there is a library and the product is large enough to gain from it.
bool multiply_with_blas(const Product& product, ThreadPool& pool);

}  // namespace milane::kernels::simd

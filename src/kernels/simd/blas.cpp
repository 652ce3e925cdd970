#include "kernels/simd/blas.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "base/fail.h"
#include "base/numbers.h"

namespace milane::kernels::simd {
namespace {

// The constants of cblas.h, which a cross build does not have.
constexpr int kRowMajor = 101;
constexpr int kNoTranspose = 111;
constexpr int kTranspose = 112;

using Sgemm = void (*)(int order, int transpose_a, int transpose_b, int m, int n, int k,
                       float alpha, const float* a, int lda, const float* b, int ldb, float beta,
                       float* c, int ldc);

Sgemm find_sgemm(const std::string& library) {
  void* handle = library.empty() ? nullptr : dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle != nullptr ? reinterpret_cast<Sgemm>(dlsym(handle, "cblas_sgemm")) : nullptr;
}

Sgemm require_sgemm(const std::string& library) {
  const Sgemm found = find_sgemm(library);
  if (found == nullptr && !library.empty()) {
    fail("MILANE_BLAS names '{}', which is not a library with cblas_sgemm", library);
  }
  return found;
}

Sgemm& sgemm() {
  static Sgemm function = []() -> Sgemm {
    if (const char* library = std::getenv("MILANE_BLAS")) return require_sgemm(library);
#ifdef __APPLE__
    return find_sgemm("/System/Library/Frameworks/Accelerate.framework/Accelerate");
#else
    return nullptr;
#endif
  }();
  return function;
}

struct BlasOperand {
  const float* data = nullptr;  // null where BLAS cannot read the matrix as it lies
  int transpose = kNoTranspose;
  std::int64_t stride = 0;
};

BlasOperand in_place(const Strided& matrix, std::int64_t rows, std::int64_t columns) {
  const std::int64_t longer = std::max(matrix.row_stride, matrix.column_stride);
  if (matrix.dtype != DType::fp32 || longer > std::numeric_limits<int>::max()) return {};
  if (matrix.column_stride == 1 && longer >= columns)
    return {matrix.floats(), kNoTranspose, longer};
  if (matrix.row_stride == 1 && longer >= rows) return {matrix.floats(), kTranspose, longer};
  return {};
}

/// Columns [column, column + columns) of the right operand, widened into `buffer` if need be.
BlasOperand right_operand(const Product& p, const BatchItem& item, std::int64_t column,
                          std::int64_t columns, float* buffer, ThreadPool& pool) {
  if (p.packed == nullptr) {
    const Strided b = p.b.moved(item.b).at(0, column);
    if (const BlasOperand direct = in_place(b, p.depth, columns); direct.data) return direct;
    load_block(b, p.depth, columns, buffer, columns);
    return {buffer, kNoTranspose, columns};
  }
  const std::int64_t width = panel_width();
  pool.run_ranges(columns, width, [&](std::int64_t begin, std::int64_t end) {
    const float* panel = p.packed->floats(item.b, column + begin, 0, p.depth,
                                          scratch(Scratch::task, p.depth * width));
    load_block({panel, width}, p.depth, end - begin, buffer + begin, columns);
  });
  return {buffer, kNoTranspose, columns};
}

BlasOperand left_operand(const Product& p, const BatchItem& item, std::int64_t row,
                         std::int64_t rows, float* buffer, ThreadPool& pool) {
  if (p.source == nullptr) {
    const BlasOperand direct = in_place(p.a.moved(item.a).at(row, 0), rows, p.depth);
    if (direct.data != nullptr) return direct;
  }
  pool.run_ranges(rows, 32, [&](std::int64_t begin, std::int64_t end) {
    p.load_left(item, row + begin, end - begin, 0, p.depth, buffer + begin * p.depth, p.depth);
  });
  return {buffer, kNoTranspose, p.depth};
}

void multiply_item(const Product& p, const BatchItem& item, ThreadPool& pool) {
  // Operands that must be copied go in blocks of about 8 MiB.
  const std::int64_t side = round_up(ceil_div(2 << 20, p.depth), panel_width());
  const std::int64_t left_floats = std::min(side, p.rows) * p.depth;
  float* buffer = scratch(Scratch::shared, left_floats + std::min(side, p.columns) * p.depth);
  for (std::int64_t column = 0; column < p.columns; column += side) {
    const std::int64_t columns = std::min(side, p.columns - column);
    const BlasOperand b = right_operand(p, item, column, columns, buffer + left_floats, pool);
    for (std::int64_t row = 0; row < p.rows; row += side) {
      const std::int64_t rows = std::min(side, p.rows - row);
      const BlasOperand a = left_operand(p, item, row, rows, buffer, pool);
      sgemm()(kRowMajor, a.transpose, b.transpose, rows, columns, p.depth, 1, a.data, a.stride,
              b.data, b.stride, 0, p.c + item.c + row * p.c_stride + column, p.c_stride);
    }
  }
  pool.run_ranges(p.rows, ceil_div(1 << 14, p.columns), [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t offset = item.c + begin * p.c_stride;
    finish_block(p.epilogue.at(offset, item.bias), p.c + offset, p.c_stride, end - begin,
                 p.columns);
  });
}

}  // namespace

bool has_blas() { return sgemm() != nullptr; }

void use_blas(const std::string& library) { sgemm() = require_sgemm(library); }

bool multiply_with_blas(const Product& product, ThreadPool& pool) {
  // The matrix unit works on tiles of 32 x 32, and a call has to repay widening the weights.
  const bool large = std::min({product.rows, product.columns, product.depth}) >= 32 &&
                     product.rows * product.columns * product.depth >= 1 << 20;
  if (!large || product.c_stride > std::numeric_limits<int>::max() || !has_blas()) return false;
  for (std::int64_t i = 0; i < product.items(); ++i) multiply_item(product, product.item(i), pool);
  return true;
}

}  // namespace milane::kernels::simd

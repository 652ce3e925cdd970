// Matrix products. Sums are kept in fp64, so that their order hardly matters.

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/interrupt.h"
#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"
#include "mil/window.h"

namespace milane::kernels {
namespace {

/// A matrix whose rows, or else columns, are contiguous.
template <typename T>
struct StridedMatrix {
  const T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t stride = 0;  ///< From one row to the next, or one column if `by_columns`.
  bool by_columns = false;
};

/// Adds `row` times `matrix` to `sums`, reading the matrix in the order in which it is stored.
template <typename Row, typename T>
void add_row_product(const Row* row, const StridedMatrix<T>& matrix, Lane sums) {
  poll_interrupt();
  if (matrix.by_columns) {
    for (std::int64_t j = 0; j < std::ssize(sums); ++j)
      sums[j] += dot_product(row, matrix.data + j * matrix.stride, matrix.rows);
    return;
  }
  for (std::int64_t i = 0; i < matrix.rows; ++i) {
    const double factor = row[i];
    const T* values = matrix.data + i * matrix.stride;
    for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += factor * values[j];
  }
}

template <typename T>
Results multiply_matrices(const Call& call, std::string_view second) {
  Tensor result = Tensor::uninitialized(dtype_of<T>(), call.shape());
  if (result.size() == 0) return {result};
  const mil::MatmulDims dims = mil::matmul_dims(call.op);
  const Tensor x = call.tensor("x").to(dtype_of<T>());
  const Tensor y = call.tensor(second).to(dtype_of<T>());
  const std::vector<double> bias =
      call.has("bias") ? call.tensor("bias").to_vector<double>() : std::vector<double>(dims.n);

  T* out = result.mutable_values<T>().data();
  std::vector<T> row(dims.k);
  std::vector<double> sums;
  for_each_broadcast(dims.batch, {dims.x_batch, dims.y_batch}, [&](std::int64_t, Positions at) {
    const T* left = x.values<T>().data() + at[0] * dims.m * dims.k;
    const StridedMatrix<T> right{y.values<T>().data() + at[1] * dims.k * dims.n, dims.k,
                                 dims.transpose_y ? dims.k : dims.n, dims.transpose_y};
    for (std::int64_t i = 0; i < dims.m; ++i) {
      for (std::int64_t j = 0; j < dims.k; ++j)
        row[j] = left[dims.transpose_x ? j * dims.m + i : i * dims.k + j];
      sums = bias;
      add_row_product(row.data(), right, sums);
      out = std::ranges::copy(sums, out).out;
    }
  });
  return {result};
}

/// `matmul` and `linear`. fp32 would round large integers.
Results matmul_kernel(const Call& call) {
  const std::string_view second = call.op.kind == "linear" ? "weight" : "y";
  return is_float(call.dtype()) ? multiply_matrices<float>(call, second)
                                : multiply_matrices<double>(call, second);
}

/// out[n, c, h, u] = sum over w of x[n, c, h, w] * y[n, w, h, u], with or without the axis n.
Results einsum_kernel(const Call& call) {
  Tensor result = Tensor::uninitialized(DType::fp32, call.shape());
  if (result.size() == 0) return {result};
  const std::vector<Tensor> values = call.tensors("values");
  const Tensor x = values[0].to(DType::fp32);
  const Tensor y = values[1].to(DType::fp32);
  const std::int64_t depth = x.dim(-1);
  const std::int64_t width = y.dim(-1);
  const std::int64_t y_height = y.dim(-2);
  // One position for each row of x and of the result, and for each [n, h] of y.
  const auto without_last = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - 1);
  };
  Shape y_matrices = without_last(y.shape());
  y_matrices[y.rank() - 3] = 1;

  float* out = result.mutable_values<float>().data();
  std::vector<double> sums;
  for_each_broadcast(without_last(call.shape()), {without_last(x.shape()), y_matrices},
                     [&](std::int64_t, Positions at) {
                       const std::int64_t first_row =
                           at[1] / y_height * depth * y_height + at[1] % y_height;
                       const StridedMatrix<float> right{
                           y.values<float>().data() + first_row * width, depth, y_height * width};
                       sums.assign(width, 0);
                       add_row_product(x.values<float>().data() + at[0] * depth, right, sums);
                       out = std::ranges::copy(sums, out).out;
                     });
  return {result};
}

/// What is added to the scores: [..., keys].
Tensor additive_mask(const Call& call, std::int64_t keys) {
  if (!call.has("attn_mask")) return {DType::fp32, {keys}};
  Tensor mask = call.floats("attn_mask");
  if (call.tensor("attn_mask").dtype() == DType::boolean) {
    for (float& value : mask.mutable_values<float>())
      value = value != 0 ? 0 : -std::numeric_limits<float>::infinity();
  }
  return mask;
}

Results attention_kernel(const Call& call) {
  Tensor result = Tensor::uninitialized(DType::fp32, call.shape());
  if (result.size() == 0) return {result};
  const Tensor query = call.floats("query");  // [..., queries, depth]
  const Tensor key = call.floats("key");      // [..., keys, depth]
  const Tensor value = call.floats("value");  // [..., keys, width]
  const std::int64_t keys = key.dim(-2);
  const std::int64_t depth = key.dim(-1);
  const std::int64_t width = value.dim(-1);
  const Tensor mask = additive_mask(call, keys);
  const Shape query_rows(query.shape().begin(), query.shape().end() - 1);
  const Shape mask_rows(mask.shape().begin(), mask.shape().end() - 1);
  const double scale = 1 / std::sqrt(static_cast<double>(depth));

  float* out = result.mutable_values<float>().data();
  std::vector<double> scores;
  std::vector<double> sums;
  for_each_broadcast(query_rows, {mask_rows}, [&](std::int64_t row, Positions at) {
    const std::int64_t first_key = row / query.dim(-2) * keys;
    scores.assign(keys, 0);
    add_row_product(
        query.values<float>().data() + row * depth,
        StridedMatrix<float>{key.values<float>().data() + first_key * depth, depth, depth, true},
        scores);
    const float* offsets = mask.values<float>().data() + at[0] * keys;
    for (std::int64_t j = 0; j < keys; ++j) scores[j] = scores[j] * scale + offsets[j];
    softmax_in_place(scores);
    sums.assign(width, 0);
    add_row_product(
        scores.data(),
        StridedMatrix<float>{value.values<float>().data() + first_key * width, keys, width}, sums);
    out = std::ranges::copy(sums, out).out;
  });
  return {result};
}

}  // namespace

void add_linear(KernelTable& table) {
  table.add("linear", matmul_kernel);
  table.add("matmul", matmul_kernel);
  table.add("einsum", einsum_kernel);
  table.add("scaled_dot_product_attention", attention_kernel);
}

}  // namespace milane::kernels

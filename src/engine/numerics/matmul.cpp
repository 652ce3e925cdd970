// `matmul`, `linear`, `einsum` and attention as products.

#include <array>
#include <cmath>
#include <optional>
#include <span>

#include "base/shape.h"
#include "engine/numerics/curves.h"
#include "engine/numerics/product.h"
#include "engine/numerics/runs.h"
#include "engine/numerics/step.h"
#include "mil/window.h"

namespace milane::engine::numerics {
namespace {

/// Where each of the products of `batch` finds an operand that has `size` elements for each.
Offsets batch_starts(const Shape& own, const Shape& batch, std::int64_t size) {
  Shape strides = broadcast_strides(own, batch);
  for (std::int64_t& stride : strides) stride *= size;
  return Offsets().by(batch, strides);
}

Product product_of(const mil::MatmulDims& dims, bool x_is_constant, bool y_is_constant) {
  const auto [m, k, n] = std::array{dims.m, dims.k, dims.n};
  const Offsets x_starts = batch_starts(dims.x_batch, dims.batch, m * k);
  const Offsets result_starts = batch_starts(dims.batch, dims.batch, m * n);
  // With one right operand for all, the batch is only more rows.
  const bool folds = element_count(dims.y_batch) == 1;
  const Offsets none;
  Product::Side x{(folds ? x_starts : none).by(m, dims.transpose_x ? 1 : k),
                  none.by(k, dims.transpose_x ? m : 1), (folds ? result_starts : none).by(m, n),
                  folds ? none : x_starts, x_is_constant};
  Product::Side y{none.by(n, dims.transpose_y ? k : 1), none.by(k, dims.transpose_y ? 1 : n),
                  none.by(n, 1), folds ? none : batch_starts(dims.y_batch, dims.batch, k * n),
                  y_is_constant};
  return {std::move(x), std::move(y), folds ? none : result_starts};
}

Tensor result_of(Product& product, const Tensor& x, const Tensor& y, Shape shape, ThreadPool& pool,
                 const std::optional<Tensor>& bias = {}) {
  Tensor result = Tensor::uninitialized(DType::fp16, std::move(shape));
  product.run(as_halves(x), as_halves(y), bias ? bias->values<Half>().data() : nullptr,
              result.mutable_values<Half>().data(), pool);
  return result;
}

/// Of [..., m, k] and either [..., k, n] or its transpose.
mil::MatmulDims batched_dims(const Shape& x, const Shape& y, bool transpose_y) {
  mil::MatmulDims dims;
  dims.x_batch.assign(x.begin(), x.end() - 2);
  dims.y_batch.assign(y.begin(), y.end() - 2);
  dims.output_shape = dims.batch = broadcast(dims.x_batch, dims.y_batch);
  dims.m = x[x.size() - 2];
  dims.k = x.back();
  dims.n = y[y.size() - (transpose_y ? 2 : 1)];
  dims.transpose_y = transpose_y;
  dims.output_shape.insert(dims.output_shape.end(), {dims.m, dims.n});
  return dims;
}

}  // namespace

std::optional<Tensor> bias_of(const kernels::Call& call, const Surroundings& around) {
  if (around.bias) return around.bias;
  if (call.op.find("bias") != nullptr) return as_halves(call.tensor("bias"));
  return std::nullopt;
}

Tensor factor_of(const kernels::Call& call, std::string_view parameter, bool has_gain,
                 ThreadPool& pool) {
  const Tensor halves = as_halves(call.tensor(parameter));
  return has_gain ? mapped(halves, tabulated<curves::overflow_by_gain>(), pool) : halves;
}

Step matmul_step(const mil::Op& op, const Surroundings& around, const Unit& unit) {
  const std::string_view second = op.kind == "linear" ? "weight" : "y";
  const bool x_is_weight = mil::is_weight(op.input("x"));
  const bool y_is_weight = mil::is_weight(op.input(second));
  return
      [=, &pool = unit.pool, product = product_of(mil::matmul_dims(op), x_is_weight, y_is_weight)](
          const kernels::Call& call) mutable {
        return result_of(product, factor_of(call, "x", around.has_gain && !x_is_weight, pool),
                         factor_of(call, second, around.has_gain && !y_is_weight, pool),
                         call.shape(), pool, bias_of(call, around));
      };
}

// result[n, c, h, u] is the sum over w of x[n, c, h, w] y[n, w, h, u], and n may be absent.
Step einsum_step(const mil::Op& op, const Unit& unit) {
  const auto rank4 = [](Shape shape) {
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    return shape;
  };
  const auto values = op.inputs("values");
  const Shape result = rank4(op.result().shape());
  const std::int64_t depth = values[0]->dim(-1);
  const Shape x = broadcast_strides(values[0]->shape(), {result[0], result[1], result[2], depth});
  const Shape y = broadcast_strides(values[1]->shape(), {result[0], depth, result[2], result[3]});
  const Shape to = strides_of(result);
  const Offsets none;
  const auto starts = [&](const Shape& s) { return none.by(result[0], s[0]).by(result[2], s[2]); };
  Product product(
      {none.by(result[1], x[1]), none.by(depth, x[3]), none.by(result[1], to[1]), starts(x)},
      {none.by(result[3], y[3]), none.by(depth, y[1]), none.by(result[3], to[3]), starts(y)},
      starts(to));
  return [product = std::move(product), &pool = unit.pool](const kernels::Call& call) mutable {
    const std::vector<Tensor> operands = call.tensors("values");
    return result_of(product, operands[0], operands[1], call.shape(), pool);
  };
}

// The engine ignores the mask.
Step attention_step(const mil::Op& op, const Unit& unit) {
  const mil::MatmulDims first =
      batched_dims(op.input("query").shape(), op.input("key").shape(), true);
  const mil::MatmulDims second = batched_dims(first.output_shape, op.input("value").shape(), false);
  const float scale = round_wide(1 / std::sqrt(static_cast<double>(first.k)));
  return [shape = first.output_shape, scale, &unit, score = product_of(first, false, false),
          mix = product_of(second, false, false)](const kernels::Call& call) mutable {
    Tensor scores = result_of(score, call.tensor("query"), call.tensor("key"), shape, unit.pool);
    const std::span<Half> values = scores.mutable_values<Half>();
    combine(Binary::mul, {values.data()}, Run::of(scale), values);
    return result_of(mix, softmax(scores, unit), call.tensor("value"), call.shape(), unit.pool);
  };
}

}  // namespace milane::engine::numerics

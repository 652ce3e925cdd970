#include "kernels/simd/matmul.h"

#include <algorithm>
#include <span>

#include "base/shape.h"
#include "devices/cpu/emit/emit.h"
#include "mil/window.h"

namespace milane::devices::cpu {
namespace {

/// The operands of a batch of products, each with the batch's axes and then two more.
struct MatmulViews {
  View a;
  View b;  // Absent where the weights are packed.
  View c;
  View bias;
  View residual;  // Laid out as `c`.
};

Shape with_matrix(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

void add_matmul_step(Planner& planner, const MatmulViews& views, const Packed& packed,
                     const simd::Epilogue& epilogue) {
  const int batch_axes = views.c.rank() - 2;
  const Shape a = views.a.positions(batch_axes);
  const Shape b = packed ? Shape(a.size()) : views.b.positions(batch_axes);
  const Shape c = views.c.positions(batch_axes);
  std::vector<simd::BatchItem> batch;
  for (std::size_t i = 0; i < c.size(); ++i) batch.push_back({a[i], b[i], c[i]});
  const simd::Product plan{.rows = views.c.shape.end()[-2],
                           .columns = views.c.shape.back(),
                           .depth = views.a.shape.back(),
                           .a = views.a.matrix(),
                           .b = packed ? simd::Strided{} : views.b.matrix(),
                           .c_stride = views.c.strides.end()[-2],
                           .packed = packed.get(),
                           .epilogue = epilogue};
  planner.step({views.a, views.b, views.c, views.bias, views.residual},
               [plan, packed, batch](const Frame& frame) {
                 simd::Product product = plan;
                 product.a.data = frame.data[0];
                 product.b.data = frame.data[1];
                 product.c = frame.floats(2);
                 product.epilogue = bind_epilogue(plan.epilogue, frame, 3);
                 product.batch = batch;
                 simd::multiply(product, frame.pool);
               });
}

/// An operand as [batch..., rows, columns], whichever way round it is stored.
View as_matrices(Planner& planner, const mil::Value& value, const Shape& batch, std::int64_t rows,
                 std::int64_t columns, bool transposed) {
  if (!transposed) return planner.reshaped(planner.view(value), with_matrix(batch, rows, columns));
  return planner.view(value).flipped();
}

}  // namespace

void emit_matmul(Planner& planner, const Group& group, const FusedProduct& fused) {
  const mil::Op& op = group.first();
  const mil::MatmulDims dims = mil::matmul_dims(op);
  const mil::Value& y = op.input(op.kind == "linear" ? "weight" : "y");
  const bool one_matrix = element_count(dims.y_batch) == 1;
  const bool full_rank = dims.output_shape.size() == dims.batch.size() + 2;
  const Order order = !one_matrix && full_rank ? order_for_readers(planner, group.result())
                                               : row_major(group.result().rank());
  const View output = planner.temporary(DType::fp32, dims.output_shape, order);

  MatmulViews views{.bias = planner.packed_floats(fused.bias)};
  if (fused.residual != nullptr) {
    views.residual = planner.arranged(planner.view(*fused.residual), DType::fp32, order);
  }
  views.a = as_matrices(planner, op.input("x"), dims.x_batch, dims.m, dims.k, dims.transpose_x);
  Packed packed;
  if (one_matrix && y.rank() == 2 && planner.constants().contains(y)) {
    packed =
        planner.weights().pack(y, dims.transpose_y ? simd::WeightLayout::by_columns(dims.n, dims.k)
                                                   : simd::WeightLayout::by_rows(dims.k, dims.n));
  } else {
    views.b = as_matrices(planner, y, dims.y_batch, dims.k, dims.n, dims.transpose_y);
  }
  if (one_matrix) {
    // The batch is only more rows.
    const std::int64_t rows = element_count(dims.batch) * dims.m;
    views.a = planner.reshaped(views.a, {rows, dims.k});
    views.c = *output.reshaped({rows, dims.n});
    if (!packed) views.b = *views.b.reshaped({dims.k, dims.n});
  } else {
    views.a = views.a.broadcast_to(with_matrix(dims.batch, dims.m, dims.k));
    views.b = views.b.broadcast_to(with_matrix(dims.batch, dims.k, dims.n));
    views.c = *output.reshaped(with_matrix(dims.batch, dims.m, dims.n));
  }
  add_matmul_step(planner, views, packed, fused.epilogue);
  planner.define(group.result(), output);
}

/// out[n, c, h, u] = sum over w of x[n, c, h, w] * y[n, w, h, u]: a product for each n and h.
bool emit_einsum(Planner& planner, const mil::Op& op) {
  if (op.kind != "einsum") return false;
  const std::span<const mil::Value* const> values = op.inputs("values");
  const mil::Value& result = op.result();
  if (values[0]->dim(-1) != values[1]->dim(-3)) return false;
  const Order order = result.rank() == 4 ? Order{0, 2, 1, 3} : Order{1, 0, 2};
  const View output = planner.temporary(DType::fp32, result.shape(), order);
  MatmulViews views{.c = output.transposed(order)};
  const Shape batch(views.c.shape.begin(), views.c.shape.end() - 2);
  const std::int64_t depth = values[0]->dim(-1);
  views.a = planner.view(*values[0])
                .transposed(order)
                .broadcast_to(with_matrix(batch, result.dim(-3), depth));
  views.b = planner.view(*values[1])
                .transposed(order)
                .broadcast_to(with_matrix(batch, depth, result.dim(-1)));
  add_matmul_step(planner, views, nullptr, {});
  planner.define(result, output);
  return true;
}

}  // namespace milane::devices::cpu

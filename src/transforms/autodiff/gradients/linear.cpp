#include <cmath>
#include <numeric>

#include "mil/window.h"
#include "transforms/autodiff/gradients/rule.h"

namespace milane::transforms {
namespace {

Shape matrices(Shape batch, std::int64_t rows, std::int64_t columns, bool transposed = false) {
  batch.insert(batch.end(), {transposed ? columns : rows, transposed ? rows : columns});
  return batch;
}

void product_gradient(Backward& g) {
  Builder& b = g.b;
  const mil::MatmulDims dims = mil::matmul_dims(g.op);
  const std::string_view right = g.op.kind == "linear" ? "weight" : "y";
  const bool tx = dims.transpose_x;
  const bool ty = dims.transpose_y;
  const auto operand = [&](std::string_view name, const Shape& shape) {
    return b.reshape(b.cast(g[name], g.y().dtype()), shape);
  };
  Var x = operand("x", matrices(dims.x_batch, dims.m, dims.k, tx));
  const Var y = operand(right, matrices(dims.y_batch, dims.k, dims.n, ty));
  Var dy = b.reshape(g.dy(), matrices(dims.batch, dims.m, dims.n));

  g.give("x", [&] {
    const Var dx = tx ? b.matmul(y, dy, ty, true) : b.matmul(dy, y, false, !ty);
    return b.reshape(sum_to(b, dx, x.shape()), g["x"].shape());
  });
  g.give(right, [&] {
    if (dims.y_batch.empty() && !tx) {
      // For a weight the batch is only more rows, so one product does the summing too.
      const std::int64_t rows = element_count(dims.batch) * dims.m;
      x = b.reshape(x, {rows, dims.k});
      dy = b.reshape(dy, {rows, dims.n});
    }
    const Var dw = ty ? b.matmul(dy, x, true, tx) : b.matmul(x, dy, !tx, false);
    return b.reshape(sum_to(b, dw, y.shape()), g[right].shape());
  });
}

/// The result is x[n, c, h, w] * y[n, w, h, u], summed over w.
void einsum_gradient(Backward& g) {
  const mil::Value& x = *g.op.inputs("values")[0];
  const mil::Value& y = *g.op.inputs("values")[1];
  const auto flipped = [&](const mil::Value& value) {
    return g.b.transpose(g[value], value.rank() == 4 ? Shape{0, 3, 2, 1} : Shape{2, 1, 0});
  };
  const auto product = [&](Var left, Var right) {
    return g.b.op("einsum", {{"values", std::vector{left, right}}, {"equation", g["equation"]}});
  };
  g.give(x, [&] { return product(g.dy(), flipped(y)); });
  g.give(y, [&] { return product(flipped(x), g.dy()); });
}

/// The shares are computed again, which takes less memory than keeping them would.
void attention_gradient(Backward& g) {
  Builder& b = g.b;
  const double scale = 1 / std::sqrt(static_cast<double>(g["query"].dim(-1)));
  const Var query = g["query"] * scale;
  Var scores = b.matmul(query, g["key"], false, true);
  if (g.op.find("attn_mask") != nullptr) {
    const Var mask = g["attn_mask"];
    scores = mask.dtype() == DType::boolean ? b.select(mask, scores, -HUGE_VAL)
                                            : scores + b.cast(mask, scores.dtype());
  }
  const Var shares = b.softmax(scores);
  const Var d_scores = softmax_gradient(b, shares, b.matmul(g.dy(), g["value"], false, true), -1);
  g.give("query", [&] { return b.matmul(d_scores, g["key"]) * scale; });
  g.give("key", [&] { return b.matmul(d_scores, query, true, false); });
  g.give("value", [&] { return b.matmul(shares, g.dy(), true, false); });
  g.give("attn_mask", [&] { return d_scores; });
}

}  // namespace

void add_linear_gradients(GradientRules& rules) {
  rules.insert({{"einsum", einsum_gradient},
                {"linear", product_gradient},
                {"matmul", product_gradient},
                {"scaled_dot_product_attention", attention_gradient}});
}

}  // namespace milane::transforms

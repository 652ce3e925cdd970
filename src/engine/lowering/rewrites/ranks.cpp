// Ops of too many axes, done on fewer between two reshapes. Those cancel against their neighbours.

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/shape.h"
#include "engine/lowering/rewrites/forms.h"
#include "engine/lowering/rewrites/rewrites.h"
#include "mil/window.h"

namespace milane::engine {
namespace {

Shape with_rank(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

void merge_with_next(Shape& shape, std::size_t axis) {
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis) + 1);
}

// Of the axes that may join their successor, the one that gives the shortest.
std::optional<std::size_t> best_merge(const Shape& shape, FunctionRef<bool(std::size_t)> allowed) {
  std::optional<std::size_t> best;
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    const bool shorter = !best || shape[axis] * shape[axis + 1] < shape[*best] * shape[*best + 1];
    if (shorter && allowed(axis)) best = axis;
  }
  return best;
}

Var merged_elementwise(const Site& at) {
  Shape whole = at.shape();
  std::vector<std::pair<std::string_view, Shape>> operands;
  for (const mil::Argument& argument : at.op.arguments) {
    if (!is_elementwise_operand(argument.name) || argument.values[0]->rank() == 0) continue;
    operands.emplace_back(argument.name, with_rank(argument.values[0]->shape(), whole.size()));
  }
  const auto broadcasts_alike = [&](std::size_t axis) {
    return std::ranges::all_of(operands, [&](const auto& operand) {
      const std::int64_t length = operand.second[axis] * operand.second[axis + 1];
      return length == 1 || length == whole[axis] * whole[axis + 1];
    });
  };
  while (std::ssize(whole) > at.chip.max_rank) {
    const std::optional<std::size_t> axis = best_merge(whole, broadcasts_alike);
    if (!axis) return {};
    merge_with_next(whole, *axis);
    for (auto& operand : operands) merge_with_next(operand.second, *axis);
  }
  Operands changes;
  for (const auto& [name, shape] : operands) changes.emplace_back(name, reshaped(at[name], shape));
  return reshaped(at.with(changes), at.shape());
}

// Brings one axis at a time to its place, by a transpose of rank 4.
Var transpose_in_steps(Var x, Shape shape, const Shape& perm) {
  Shape order(perm.size());
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t to = 0; to < std::ssize(perm); ++to) {
    const std::int64_t from = std::ranges::find(order, perm[to]) - order.begin();
    if (from == to) continue;
    const Shape blocks = {product(shape, 0, to), product(shape, to, from), shape[from],
                          product(shape, from + 1, shape.size())};
    x = swap_axes(reshaped(x, blocks), 1, 2);
    std::rotate(order.begin() + to, order.begin() + from, order.begin() + from + 1);
    std::rotate(shape.begin() + to, shape.begin() + from, shape.begin() + from + 1);
  }
  return x;
}

Var merged_transpose(const Site& at) {
  Shape shape = at["x"].shape();
  Shape perm = mil::permutation(at.op);
  const auto place = [&](std::size_t axis) {
    return std::ranges::find(perm, static_cast<std::int64_t>(axis));
  };
  const auto travel_together = [&](std::size_t axis) {
    return shape[axis] == 1 || shape[axis + 1] == 1 || place(axis) + 1 == place(axis + 1);
  };
  while (std::ssize(shape) > at.chip.max_rank) {
    const std::optional<std::size_t> axis = best_merge(shape, travel_together);
    if (!axis) return reshaped(transpose_in_steps(at["x"], shape, perm), at.shape());
    const auto gone = static_cast<std::int64_t>(shape[*axis] == 1 ? *axis : *axis + 1);
    perm.erase(place(gone));
    for (std::int64_t& other : perm) other -= other > gone ? 1 : 0;
    merge_with_next(shape, *axis);
  }
  return reshaped(at.b.transpose(reshaped(at["x"], shape), perm), at.shape());
}

// An operand of a product with one batch axis; or with none, if all batches share it.
Var with_one_batch_axis(Var x, const Shape& own, const Shape& batch, const Shape& matrix) {
  if (element_count(own) == 1) return reshaped(x, matrix);
  if (own != batch) {
    Shape shape = own;
    Shape repeats;
    for (std::size_t axis = 0; axis < own.size(); ++axis)
      repeats.push_back(batch[axis] / own[axis]);
    shape.insert(shape.end(), matrix.begin(), matrix.end());
    repeats.insert(repeats.end(), 2, 1);
    x = builder_of(x).op("tile", {{"x", reshaped(x, shape)}, {"reps", repeats}});
  }
  return reshaped(x, {element_count(batch), matrix[0], matrix[1]});
}

}  // namespace

Replacement merge_axes(const Site& at) {
  if (at.op.kind == "matmul" || at.op.kind == "linear") return fold_batch_axes(at);
  if (at.op.kind == "transpose") return merged_transpose(at);
  return is_elementwise(at.op) ? merged_elementwise(at) : Var();
}

Replacement fold_batch_axes(const Site& at) {
  const mil::MatmulDims dims = mil::matmul_dims(at.op);
  const char* second = at.op.kind == "linear" ? "weight" : "y";
  Shape batch = dims.batch;
  Shape x_batch = with_rank(dims.x_batch, batch.size());
  Shape y_batch = with_rank(dims.y_batch, batch.size());
  // Matrices that meet the same `y`, as the heads of a group do, stack into one with no copy of it.
  std::int64_t m = dims.m;
  while (!dims.transpose_x && !batch.empty() && y_batch.back() == 1 &&
         m * batch.back() <= at.chip.max_width) {
    m *= batch.back();
    for (Shape* shape : {&batch, &x_batch, &y_batch}) shape->pop_back();
  }
  const Var x = with_one_batch_axis(at["x"], x_batch, batch,
                                    dims.transpose_x ? Shape{dims.k, m} : Shape{m, dims.k});
  const Var y = with_one_batch_axis(
      at[second], y_batch, batch, dims.transpose_y ? Shape{dims.n, dims.k} : Shape{dims.k, dims.n});
  return reshaped(at.with({{"x", x}, {second, y}}), at.shape());
}

}  // namespace milane::engine

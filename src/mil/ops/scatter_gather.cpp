#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "base/shape.h"
#include "mil/ops/dims.h"
#include "mil/ops/families.h"

namespace milane::mil {
namespace {

// The leading axes that `x` and `indices` share.
std::size_t shared_batch_axes(const Op& op, std::int64_t most) {
  if (op.constant("batch_dims") == nullptr) return 0;
  const std::int64_t count = integer_at_least(op, "batch_dims", 0);
  if (count > most) fail("'batch_dims' is {}, but can be at most {} here", count, most);
  const Shape& x = op.input("x").shape();
  const Shape& indices = op.input("indices").shape();
  if (!milane::compatible(axes_of(x, 0, count), axes_of(indices, 0, count))) {
    fail("'x' {} and 'indices' {} must agree in their {} batch axes", to_string(x),
         to_string(indices), count);
  }
  return count;
}

// `shape`, with its axis replaced by those of `indices`.
Shape spliced(const Shape& shape, int axis, const Shape& indices) {
  return joined(joined(axes_of(shape, 0, axis), indices), axes_of(shape, axis + 1));
}

void require_indices_along_axis(const Op& op, Shape shape) {
  shape[normalize_axis(op.integer("axis"), shape.size())] = kUnknown;
  require_shape(op, "indices", shape);
}

// The last axis of 'indices' holds coordinates in the leading axes of `shape`.
Type selected_by_coordinates(const Op& op, DType dtype, const Shape& shape) {
  const Shape& indices = shape_of_rank(op, "indices", 1, kMaxRank);
  const std::int64_t depth = indices.back();
  if (depth == kUnknown) return unranked_tensor(dtype);
  if (depth > std::ssize(shape)) {
    fail("'indices' has {} coordinates, but there are {} axes to index", depth, shape.size());
  }
  return {dtype, joined(axes_of(indices, 0, indices.size() - 1), axes_of(shape, depth))};
}

std::vector<Type> infer_gather(const Op& op) {
  const Value& x = op.input("x");
  const Value& indices = op.input("indices");
  const int axis = normalize_axis(op.integer("axis"), x.rank());
  const std::size_t batch = shared_batch_axes(op, std::min(axis, indices.rank()));
  return {{x.dtype(), spliced(x.shape(), axis, axes_of(indices.shape(), batch))}};
}

std::vector<Type> infer_gather_along_axis(const Op& op) {
  require_indices_along_axis(op, op.input("x").shape());
  return {{op.input("x").dtype(), op.input("indices").shape()}};
}

std::vector<Type> infer_gather_nd(const Op& op) {
  const Value& x = op.input("x");
  const int index_rank = static_cast<int>(shape_of_rank(op, "indices", 1, kMaxRank).size());
  const std::size_t batch = shared_batch_axes(op, std::min(x.rank(), index_rank - 1));
  return {selected_by_coordinates(op, x.dtype(), axes_of(x.shape(), batch))};
}

std::vector<Type> scattered(const Op& op, const Type& updates) {
  require_choice(op, "mode", {"update", "add", "sub", "mul", "div", "max", "min"});
  if (updates.ranked) require_shape(op, "updates", updates.shape);
  return {op.input("data").type};
}

std::vector<Type> infer_scatter(const Op& op) {
  const Value& data = op.input("data");
  const int axis = normalize_axis(op.integer("axis"), data.rank());
  return scattered(op, {data.dtype(), spliced(data.shape(), axis, op.input("indices").shape())});
}

std::vector<Type> infer_scatter_along_axis(const Op& op) {
  require_indices_along_axis(op, op.input("data").shape());
  return scattered(op, op.input("indices").type);
}

std::vector<Type> infer_scatter_nd(const Op& op) {
  const Value& data = op.input("data");
  return scattered(op, selected_by_coordinates(op, data.dtype(), data.shape()));
}

void add_indexed_op(OpTable& table, Opset opset, std::string_view name,
                    std::vector<Parameter> parameters, Infer infer) {
  if (opset >= Opset::ios17) {
    parameters.push_back(constant("validate_indices", kBool).defaults_to(false));
  }
  table.add(name, std::move(parameters), infer).since(opset);
}

void define_gathers(OpTable& table, Opset opset, DTypeSet data, DTypeSet indices) {
  const Parameter axis = constant("axis", kInt32).defaults_to(0);
  std::vector<Parameter> parameters = {tensor("x", data), tensor("indices", indices)};
  add_indexed_op(table, opset, "gather_along_axis", {parameters[0], parameters[1], axis},
                 once_ranked<infer_gather_along_axis>);
  if (opset >= Opset::ios16) parameters.push_back(constant("batch_dims", kInt32).defaults_to(0));
  add_indexed_op(table, opset, "gather_nd", parameters, once_ranked<infer_gather_nd>);
  parameters.push_back(axis);
  add_indexed_op(table, opset, "gather", parameters, once_ranked<infer_gather>);
}

void define_scatters(OpTable& table, Opset opset) {
  std::vector<Parameter> parameters = {tensor("data", kNumbers, 'T'), tensor("indices", kInt32),
                                       tensor("updates", kNumbers, 'T'),
                                       constant("mode", kString).defaults_to("add")};
  add_indexed_op(table, opset, "scatter_nd", parameters, once_ranked<infer_scatter_nd>);
  parameters.push_back(constant("axis", kInt32).defaults_to(0));
  add_indexed_op(table, opset, "scatter", parameters, once_ranked<infer_scatter>);
  add_indexed_op(table, opset, "scatter_along_axis", parameters,
                 once_ranked<infer_scatter_along_axis>);
}

}  // namespace

void define_scatter_gather(OpTable& table) {
  define_gathers(table, Opset::ios15, kNumbers, kInt32);
  define_gathers(table, Opset::ios16, kNumbers, {DType::int16, DType::uint16, DType::int32});
  define_gathers(table, Opset::ios17, kNumbers | kSmallIntegers, kInt32 | kSmallIntegers);
  define_scatters(table, Opset::ios15);
  define_scatters(table, Opset::ios17);
}

}  // namespace milane::mil

// Ops that give a tensor's elements another shape or order.

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "base/fail.h"
#include "base/shape.h"
#include "mil/ops/dims.h"
#include "mil/ops/families.h"
#include "mil/slicing.h"

namespace milane::mil {
namespace {

std::vector<Type> x_reshaped(const Op& op, Shape shape) {
  return {{op.input("x").dtype(), std::move(shape)}};
}

std::int64_t volume_of_x(const Op& op) {
  const Type& x = op.input("x").type;
  return x.ranked ? volume_of(x.shape) : kUnknown;
}

// A 0 stands for the axis of `x` at the same distance from the end, or 1 if there is none.
Shape inherit_zeros(const Op& op, Shape shape) {
  const Type& x = op.input("x").type;
  const std::int64_t shift = x.rank() - std::ssize(shape);
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 0) continue;
    if (x.ranked && shift != 0 && op.definition->opset < Opset::ios17) {
      fail("before iOS17, a 'shape' that holds a 0 must have the rank of 'x', {}", x.rank());
    }
    shape[axis] = !x.ranked ? kUnknown : axis + shift < 0 ? 1 : x.shape[axis + shift];
  }
  return shape;
}

std::vector<Type> infer_reshape(const Op& op) {
  const std::optional<Shape> wanted = known_integers(op, "shape");
  if (!wanted) return {type_from_shape(op, "shape", op.input("x").dtype())};
  if (std::ranges::count(*wanted, -1) > 1 ||
      std::ranges::any_of(*wanted, [](std::int64_t length) { return length < -1; })) {
    fail("'shape' may hold one -1, and no other negative number");
  }
  const std::int64_t volume = volume_of_x(op);
  // The shape of an empty tensor means its zeros.
  if (volume == 0 && volume_of(*wanted) == 0 && volume_of(inherit_zeros(op, *wanted)) != 0) {
    return x_reshaped(op, *wanted);
  }
  Shape shape = inherit_zeros(op, *wanted);
  if (volume == kUnknown) return x_reshaped(op, shape);
  if (const auto open = std::ranges::find(shape, kUnknown); open != shape.end()) {
    *open = 1;
    *open = volume / std::max<std::int64_t>(volume_of(shape), 1);
  }
  if (volume_of(shape) != volume) {
    fail("cannot reshape {} to {}", to_string(op.input("x").shape()), to_string(*wanted));
  }
  return x_reshaped(op, shape);
}

std::int64_t tuple_element(const Op& op, std::string_view parameter, std::size_t index) {
  const std::span<const Value* const> values = op.inputs(parameter);
  if (values.size() != op.inputs("ref_tensors").size()) {
    fail("'{}' needs one value for each of 'ref_tensors'", parameter);
  }
  const Tensor* data = values[index]->data();
  if (data == nullptr || data->size() != 1) fail("'{}' must hold constant scalars", parameter);
  return static_cast<std::int64_t>(data->at(0));
}

std::vector<Type> infer_reshape_like(const Op& op) {
  const std::span<const Value* const> references = op.inputs("ref_tensors");
  Shape shape;
  for (std::size_t i = 0; i < references.size(); ++i) {
    std::optional<std::int64_t> end = tuple_element(op, "ends", i);
    if (tuple_element(op, "end_masks", i) != 0) end.reset();
    const AxisSlice axes =
        slice_range(references[i]->rank(), tuple_element(op, "begins", i), end, 1);
    shape = joined(shape, axes_of(references[i]->shape(), axes.begin, axes.begin + axes.count));
  }
  if (!dims_agree(volume_of(shape), volume_of_x(op))) {
    fail("cannot reshape {} to {}", to_string(op.input("x").shape()), to_string(shape));
  }
  return x_reshaped(op, shape);
}

std::vector<Type> infer_expand_dims(const Op& op) {
  Shape shape = op.input("x").shape();
  Shape axes = op.integers("axes");
  const std::size_t rank = shape.size() + axes.size();
  if (rank > kMaxRank) fail("the result would have {} axes, past the limit of {}", rank, kMaxRank);
  for (std::int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) {
    shape.insert(shape.begin() + std::min<std::int64_t>(axis, std::ssize(shape)), 1);
  }
  return x_reshaped(op, shape);
}

// As in PyTorch, a listed axis that is longer than 1 stays.
std::vector<Type> infer_squeeze(const Op& op) {
  const Value& x = op.input("x");
  const bool all = op.find("axes") == nullptr;
  std::vector<bool> listed(x.rank(), all);
  for (const std::int64_t axis : all ? Shape() : op.integers("axes")) {
    if (x.dim(axis) == kUnknown) return {unranked_tensor(x.dtype())};
    listed[normalize_axis(axis, x.rank())] = true;
  }
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!listed[axis] || x.dim(axis) != 1) shape.push_back(x.dim(axis));
  }
  return x_reshaped(op, shape);
}

std::vector<Type> infer_flatten2d(const Op& op) {
  const Value& x = op.input("x");
  const std::int64_t axis = op.integer("axis");
  const int cut = axis == x.rank() ? x.rank() : normalize_axis(axis, x.rank());
  return x_reshaped(op,
                    {volume_of(axes_of(x.shape(), 0, cut)), volume_of(axes_of(x.shape(), cut))});
}

std::vector<Type> infer_transpose(const Op& op) {
  Shape shape;
  for (const std::int64_t axis : permutation(op)) shape.push_back(op.input("x").dim(axis));
  return x_reshaped(op, shape);
}

std::vector<Type> infer_reverse(const Op& op) {
  const Value& x = op.input("x");
  for (const std::int64_t axis : known_integers(op, "axes").value_or(Shape())) {
    normalize_axis(axis, x.rank());
  }
  return {x.type};
}

std::vector<Type> infer_reverse_sequence(const Op& op) {
  const Value& x = op.input("x");
  if (normalize_axis(op.integer("seq_axis"), x.rank()) ==
      normalize_axis(op.integer("batch_axis"), x.rank())) {
    fail("'seq_axis' and 'batch_axis' must differ");
  }
  require_shape(op, "lengths", {x.dim(op.integer("batch_axis"))});
  return {x.type};
}

std::vector<Type> infer_slice(const Op& op) { return x_reshaped(op, sliced_shape(op)); }

std::vector<Type> infer_slice_update(const Op& op) {
  require_shape(op, "update", sliced_shape(op));
  return {op.input("x").type};
}

std::vector<Type> infer_sliding_windows(const Op& op) {
  Shape shape = op.input("x").shape();
  const int axis = normalize_axis(op.integer("axis"), shape.size());
  const std::int64_t size = integer_at_least(op, "size", 1);
  const std::int64_t stride = integer_at_least(op, "stride", 1);
  if (shape[axis] != kUnknown) {
    if (size > shape[axis]) fail("a window of {} is longer than its axis, {}", size, shape[axis]);
    shape[axis] = (shape[axis] - size) / stride + 1;
  }
  shape.insert(shape.begin() + axis + 1, size);
  return x_reshaped(op, shape);
}

std::vector<Type> channels_to_space(const Op& op, std::string_view factor) {
  const Shape& x = shape_of_rank(op, "x", 4);
  const std::int64_t block = integer_at_least(op, factor, 1);
  return x_reshaped(op, {x[0], divide_dim(x[1], multiply_dims(block, block), "the channel axis"),
                         multiply_dims(x[2], block), multiply_dims(x[3], block)});
}

std::vector<Type> space_to_channels(const Op& op, std::string_view factor) {
  const Shape& x = shape_of_rank(op, "x", 4);
  const std::int64_t block = integer_at_least(op, factor, 1);
  return x_reshaped(op,
                    {x[0], multiply_dims(x[1], multiply_dims(block, block)),
                     divide_dim(x[2], block, "the height"), divide_dim(x[3], block, "the width")});
}

// The total of each spatial axis's two margins.
Shape block_margins(const Op& op, std::string_view parameter) {
  require_shape(op, "block_shape", {2});
  require_shape(op, parameter, {2, 2});
  const Shape margins = op.integers(parameter);
  if (std::ranges::min(op.integers("block_shape")) < 1) fail("'block_shape' must be positive");
  if (std::ranges::min(margins) < 0) fail("'{}' must not be negative", parameter);
  return {margins[0] + margins[1], margins[2] + margins[3]};
}

std::vector<Type> infer_space_to_batch(const Op& op) {
  const Shape& x = shape_of_rank(op, "x", 4);
  const Shape padding = block_margins(op, "paddings");
  const Shape block = op.integers("block_shape");
  return x_reshaped(op, {multiply_dims(x[0], volume_of(block)), x[1],
                         divide_dim(add_dims(x[2], padding[0]), block[0], "the padded height"),
                         divide_dim(add_dims(x[3], padding[1]), block[1], "the padded width")});
}

std::vector<Type> infer_batch_to_space(const Op& op) {
  const Shape& x = shape_of_rank(op, "x", 4);
  const Shape crops = block_margins(op, "crops");
  const Shape block = op.integers("block_shape");
  Shape shape = {divide_dim(x[0], volume_of(block), "the batch axis"), x[1]};
  for (std::size_t i = 0; i < 2; ++i) {
    const std::int64_t whole = multiply_dims(x[2 + i], block[i]);
    if (whole != kUnknown && crops[i] > whole) {
      fail("'crops' cuts {} from an axis of length {}", crops[i], whole);
    }
    shape.push_back(whole == kUnknown ? kUnknown : whole - crops[i]);
  }
  return x_reshaped(op, shape);
}

std::vector<Parameter> with_slice_bounds(std::vector<Parameter> parameters, DTypeSet indices) {
  parameters.insert(
      parameters.end(),
      {tensor("begin", indices), tensor("end", indices), constant("stride", indices).optional(),
       constant("begin_mask", kBool).optional(), constant("end_mask", kBool).optional(),
       constant("squeeze_mask", kBool).optional()});
  return parameters;
}

void define_reshape_like(OpTable& table, Opset opset, DTypeSet data) {
  table
      .add("reshape_like",
           {tensor("x", data), tensor("ref_tensors", kMovable17).variadic(),
            constant("begins", kInt32).variadic(), constant("ends", kInt32).variadic(),
            constant("end_masks", kBool).variadic()},
           once_ranked<infer_reshape_like>)
      .since(opset);
}

// The ops that iOS17 changes only by taking more types.
void define_rearrangements(OpTable& table, Opset opset, DTypeSet data, DTypeSet indices) {
  const auto add = [&](std::string_view name, std::vector<Parameter> parameters, Infer infer) {
    table.add(name, std::move(parameters), infer).since(opset);
  };
  const Parameter x = tensor("x", data);
  add("reshape", {x, tensor("shape", indices)}, infer_reshape);
  add("expand_dims", {x, constant("axes", kInt32)}, once_ranked<infer_expand_dims>);
  add("squeeze", {x, constant("axes", kInt32).optional()}, once_ranked<infer_squeeze>);
  add("transpose", {x, constant("perm", kInt32)}, once_ranked<infer_transpose>);
  add("reverse", {x, constant("axes", kInt32).optional()}, once_ranked<infer_reverse>);
  add("reverse_sequence",
      {x, tensor("lengths", indices), constant("seq_axis", kInt32).defaults_to(0),
       constant("batch_axis", kInt32).defaults_to(0)},
      once_ranked<infer_reverse_sequence>);
  add("slice_by_index", with_slice_bounds({x}, indices), once_ranked<infer_slice>);
  add("slice_by_size", {x, tensor("begin", indices), tensor("size", indices)},
      once_ranked<infer_slice>);
  add("sliding_windows",
      {opset < Opset::ios17 ? tensor("x", kNumbers) : x, constant("axis", kInt32),
       constant("size", kInt32), constant("stride", kInt32).defaults_to(1)},
      once_ranked<infer_sliding_windows>);
}

void define_block_shuffles(OpTable& table) {
  const Parameter x = tensor("x", kFloats);
  table.add("depth_to_space", {x, constant("block_size", kInt32)},
            [](const Op& op) { return channels_to_space(op, "block_size"); });
  table.add("space_to_depth", {x, constant("block_size", kInt32)},
            [](const Op& op) { return space_to_channels(op, "block_size"); });
  table.add("pixel_shuffle", {x, constant("upscale_factor", kInt32)},
            [](const Op& op) { return channels_to_space(op, "upscale_factor"); });
  table
      .add("pixel_unshuffle", {x, constant("downscale_factor", {DType::uint32})},
           [](const Op& op) { return space_to_channels(op, "downscale_factor"); })
      .since(Opset::ios16);
  table.add("space_to_batch", {x, constant("block_shape", kInt32), constant("paddings", kInt32)},
            infer_space_to_batch);
  table.add("batch_to_space", {x, constant("block_shape", kInt32), constant("crops", kInt32)},
            infer_batch_to_space);
}

}  // namespace

void define_tensor_transformations(OpTable& table) {
  define_rearrangements(table, Opset::ios15, kMovable, kInt32);
  define_rearrangements(table, Opset::ios17, kMovable17, kSignedIndices);
  define_reshape_like(table, Opset::ios16, kMovable);
  define_reshape_like(table, Opset::ios17, kMovable17);
  define_block_shuffles(table);
  table.add("flatten2d", {tensor("x", kMovable), constant("axis", kInt32).defaults_to(1)},
            once_ranked<infer_flatten2d>);
  table
      .add("slice_update",
           with_slice_bounds({tensor("x", kMovable17, 'T'), tensor("update", kMovable17, 'T')},
                             kSignedIndices),
           once_ranked<infer_slice_update>)
      .since(Opset::ios18);
}

}  // namespace milane::mil

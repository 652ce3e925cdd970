// Ops that make, join, split, pad or rank tensors.

#include <algorithm>
#include <cmath>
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

std::vector<Type> infer_band_part(const Op& op) {
  shape_of_rank(op, "x", 2, kMaxRank);
  return {op.input("x").type};
}

std::vector<Type> infer_cumsum(const Op& op) {
  normalize_axis(op.integer("axis"), op.input("x").rank());
  return {op.input("x").type};
}

std::vector<Type> infer_fill(const Op& op) {
  require_single(op, {"value"});
  return {type_from_shape(op, "shape", argument_dtype(op, "value"))};
}

std::vector<Type> infer_fill_like(const Op& op) {
  require_single(op, {"value"});
  Type type = op.input("ref_tensor").type;
  type.dtype = argument_dtype(op, "value");
  return {type};
}

std::vector<Type> infer_shape(const Op& op) {
  const Type& x = op.input("x").type;
  return {{DType::int32, {x.ranked ? x.rank() : kUnknown}}};
}

std::vector<Type> infer_non_zero(const Op& op) {
  return {{DType::int32, joined({kUnknown}, infer_shape(op)[0].shape)}};
}

std::vector<Type> infer_one_hot(const Op& op) {
  require_single(op, {"one_hot_vector_size", "on_value", "off_value"});
  Shape shape = op.input("indices").shape();
  const int axis = normalize_axis(op.integer("axis"), shape.size() + 1);
  const bool sized = op.constant("one_hot_vector_size") != nullptr;
  shape.insert(shape.begin() + axis,
               sized ? integer_at_least(op, "one_hot_vector_size", 0) : kUnknown);
  // Either value may be its int32 default, and then takes the other's type.
  const DType on = argument_dtype(op, "on_value");
  return {{on != DType::int32 ? on : argument_dtype(op, "off_value"), shape}};
}

std::int64_t range_length(const Op& op) {
  require_single(op, {"start", "end", "step"});
  for (const char* scalar : {"start", "end", "step"}) {
    if (op.constant(scalar) == nullptr) return kUnknown;
  }
  const double distance = op.real("end") - op.real("start");
  const double step = op.real("step");
  if (step == 0) fail("'step' must not be 0");
  // Floats divide in fp32, as the converter's do, so that 0.3 / 0.1 gives three steps.
  const double steps = is_float(op.input("step").dtype())
                           ? static_cast<float>(distance) / static_cast<float>(step)
                           : distance / step;
  if (!(steps < 0x1p62))
    fail("a range over {} in steps of {} has no usable length", distance, step);
  return static_cast<std::int64_t>(std::ceil(std::max(steps, 0.0)));
}

std::vector<Type> infer_range_1d(const Op& op) {
  return {{op.input("start").dtype(), {range_length(op)}}};
}

std::vector<Type> infer_pad(const Op& op) {
  require_choice(op, "mode", {"constant", "reflect", "replicate"});
  require_single(op, {"constant_val"});
  const std::int64_t count = shape_of_rank(op, "pad", 1)[0];
  Type type = op.input("x").type;
  const std::optional<std::vector<PadAmount>> amounts = pad_amounts(op);
  const std::string& mode = op.text("mode");
  for (int axis = 0; axis < type.rank(); ++axis) {
    std::int64_t& length = type.shape[axis];
    if (!amounts && (count == kUnknown || axis >= type.rank() - count / 2)) length = kUnknown;
    if (!amounts || length == kUnknown) continue;
    const PadAmount amount = (*amounts)[axis];
    const std::int64_t most = std::max(amount.before, amount.after);
    if (most > 0 &&
        ((mode == "reflect" && most >= length) || (mode == "replicate" && length == 0))) {
      fail("cannot {} {} elements of an axis of length {}", mode, most, length);
    }
    length = checked_add(length, amount.before + amount.after);
  }
  return {type};
}

std::vector<Type> infer_tile(const Op& op) {
  Type type = op.input("x").type;
  require_shape(op, "reps", {type.rank()});
  const Shape reps = type_from_shape(op, "reps", type.dtype).shape;
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
    type.shape[axis] = multiply_dims(type.shape[axis], reps.empty() ? kUnknown : reps[axis]);
  }
  return {type};
}

// The shape that all of 'values' have, but for the axis `free`, which stays the first one's.
Shape common_shape(const Op& op, std::optional<int> free) {
  const std::span<const Value* const> values = op.inputs("values");
  if (values.empty()) fail("'values' is empty");
  Shape shape = values[0]->shape();
  for (const Value* value : values) {
    Shape other = value->shape();
    if (free && other.size() == shape.size()) other[*free] = shape[*free];
    if (!milane::compatible(shape, other)) {
      fail("'values' of shapes {} and {} do not fit together", to_string(values[0]->shape()),
           to_string(value->shape()));
    }
    shape = refined(shape, other);
  }
  return shape;
}

std::vector<Type> infer_concat(const Op& op) {
  if (op.inputs("values").empty()) fail("'values' is empty");
  const Value& first = *op.inputs("values")[0];
  const std::span<const Value* const> values = op.inputs("values");
  if (first.rank() == 0) {
    return {{first.dtype(), joined({std::ssize(values)}, common_shape(op, std::nullopt))}};
  }
  const int axis = normalize_axis(op.integer("axis"), first.rank());
  Shape shape = common_shape(op, op.flag("interleave") ? std::nullopt : std::optional(axis));
  shape[axis] = 0;
  for (const Value* value : values) shape[axis] = add_dims(shape[axis], value->dim(axis));
  return {{first.dtype(), shape}};
}

std::vector<Type> infer_stack(const Op& op) {
  Shape shape = common_shape(op, std::nullopt);
  const int axis = normalize_axis(op.integer("axis"), shape.size() + 1);
  shape.insert(shape.begin() + axis, std::ssize(op.inputs("values")));
  return {{op.inputs("values")[0]->dtype(), shape}};
}

std::vector<Type> infer_split(const Op& op) {
  Type part = op.input("x").type;
  const int axis = normalize_axis(op.integer("axis"), part.rank());
  std::vector<Type> parts;
  for (const std::int64_t size : split_sizes(op)) {
    part.shape[axis] = size;
    parts.push_back(part);
  }
  return parts;
}

std::vector<Type> infer_argsort(const Op& op) {
  normalize_axis(op.integer("axis"), op.input("x").rank());
  return {{DType::int32, op.input("x").shape()}};
}

std::vector<Type> infer_topk(const Op& op) {
  const Opset version = op.definition->opset;
  Type values = op.input("x").type;
  const int axis = normalize_axis(op.integer("axis"), values.rank());
  const std::int64_t length = values.shape[axis];
  const std::int64_t k = integer_at_least(op, "k", version >= Opset::ios17 ? -1 : 0);
  if (length != kUnknown && k > length) fail("'k' is {}, but the axis has length {}", k, length);
  if (k != -1) values.shape[axis] = k;

  if (version >= Opset::ios16 && !op.flag("return_indices")) return {values};
  if (version < Opset::ios17) return {values, {DType::int32, values.shape}};
  require_choice(op, "output_indices_dtype", {"int32", "uint16"});
  const DType indices = *parse_dtype(op.text("output_indices_dtype"));
  if (indices == DType::uint16 && length > 65536) {
    fail("uint16 cannot hold the indices of an axis of length {}", length);
  }
  return {values, {indices, values.shape}};
}

// iOS17 puts the boxes on the last axis, and drops the count.
std::vector<Type> infer_suppression(const Op& op) {
  const Shape& scores = shape_of_rank(op, "scores", 3);
  const DType dtype = op.input("scores").dtype();
  const std::int64_t batch = scores[0];
  const std::int64_t kept = integer_at_least(op, "max_boxes", 0);
  const Type indices{DType::int32, {batch, kept}};
  const bool boxes_last = op.definition->opset >= Opset::ios17;
  if (scores[boxes_last ? 1 : 2] == 0) fail("'scores' must have at least one class");
  if (boxes_last) {
    require_shape(op, "boxes", {batch, 4, scores[2]});
    return {{dtype, {batch, 4, kept}}, {dtype, {batch, scores[1], kept}}, indices};
  }
  require_shape(op, "boxes", {batch, scores[1], 4});
  return {{dtype, {batch, kept, 4}},
          {dtype, {batch, kept, scores[2]}},
          indices,
          {DType::int32, {batch}}};
}

void define_rankings(OpTable& table) {
  const Parameter axis = constant("axis", kInt32).defaults_to(-1);
  const Parameter ascending = constant("ascending", kBool).defaults_to(false);
  table.add("argsort", {tensor("x", kNumbers), axis, ascending}, infer_argsort);

  const Parameter k = constant("k", kInt32).defaults_to(1);
  const Parameter sort = constant("sort", kBool).defaults_to(true);
  const Parameter with_indices = constant("return_indices", kBool).defaults_to(true);
  table.add("topk", {tensor("x", kNumbers), k, axis, ascending}, infer_topk);
  table.add("topk", {tensor("x", kNumbers), k, axis, ascending, sort, with_indices}, infer_topk)
      .since(Opset::ios16);
  table
      .add("topk",
           {tensor("x", kNumbers | kSmallIntegers), constant("k", kSignedIndices).defaults_to(1),
            axis, ascending, sort, with_indices,
            constant("output_indices_dtype", kString).defaults_to("int32")},
           infer_topk)
      .since(Opset::ios17);

  std::vector<Parameter> suppression = {tensor("boxes", kFloats, 'T'),
                                        tensor("scores", kFloats, 'T'),
                                        constant("iou_threshold", kFloats, 'T'),
                                        constant("max_boxes", kInt32),
                                        constant("per_class_suppression", kBool).defaults_to(false),
                                        constant("score_threshold", kFloats, 'T')};
  table.add("non_maximum_suppression", suppression, infer_suppression);
  suppression.pop_back();
  table.add("non_maximum_suppression", suppression, infer_suppression).since(Opset::ios17);
}

void define_generators(OpTable& table) {
  const Parameter value = constant("value", kMovable).defaults_to(0.0);
  table.add("fill", {tensor("shape", kInt32), value}, infer_fill);
  table.add("fill_like", {tensor("ref_tensor", kMovable), value}, infer_fill_like)
      .since(Opset::ios16);
  table.add(
      "range_1d",
      {tensor("end", kNumbers, 'T'), tensor("start", kNumbers, 'T'), tensor("step", kNumbers, 'T')},
      infer_range_1d);
  table.add(
      "one_hot",
      {tensor("indices", kInt32), tensor("one_hot_vector_size", kInt32),
       constant("axis", kInt32).defaults_to(-1), constant("on_value", kMovable, 'T').defaults_to(1),
       constant("off_value", kMovable, 'T').defaults_to(0)},
      infer_one_hot);
  table.add("shape", {tensor("x", kMovable)}, infer_shape);
  table.add("non_zero", {tensor("x", kMovable)}, infer_non_zero);
}

}  // namespace

void define_tensor_operations(OpTable& table) {
  define_generators(table);
  define_rankings(table);
  table.add("band_part",
            {tensor("x", kMovable), constant("lower", kInt32).defaults_to(-1),
             constant("upper", kInt32).defaults_to(-1)},
            once_ranked<infer_band_part>);
  table.add("cumsum",
            {tensor("x", kNumbers), constant("axis", kInt32).defaults_to(0),
             constant("exclusive", kBool).defaults_to(false),
             constant("reverse", kBool).defaults_to(false)},
            once_ranked<infer_cumsum>);
  table.add("pad",
            {tensor("x", kFloats, 'T'), tensor("pad", kInt32),
             constant("mode", kString).defaults_to("constant"),
             constant("constant_val", kFloats, 'T').defaults_to(0.0)},
            once_ranked<infer_pad>);
  table.add("tile", {tensor("x", kMovable), tensor("reps", kInt32)}, once_ranked<infer_tile>);

  const Parameter values = tensor("values", kMovable17, 'T').variadic();
  const Parameter axis = constant("axis", kInt32);
  table.add("concat", {values, axis, constant("interleave", kBool).defaults_to(false)},
            once_ranked<infer_concat>);
  table.add("stack", {values, axis}, once_ranked<infer_stack>);
  table.add("split",
            {tensor("x", kMovable), constant("num_splits", kInt32).optional(),
             constant("split_sizes", kInt32).optional(), axis},
            infer_split);
  table.add("identity", {tensor("x", kAnyDType).of_kind(std::nullopt)},
            [](const Op& op) { return std::vector{op.input("x").type}; });
}

}  // namespace milane::mil

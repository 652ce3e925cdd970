#include "mil/window.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "base/text.h"
#include "mil/definition.h"

namespace milane::mil {
namespace {

enum class Padding : std::uint8_t { valid, custom, same, same_lower };

Padding padding_of(const Op& op) {
  const std::string name = lowercase(op.text("pad_type"));
  if (name == "valid") return Padding::valid;
  if (name == "custom") return Padding::custom;
  if (name == "same") return Padding::same;
  if (op.kind == "conv_transpose")
    fail("pad_type is '{}', but must be valid, custom or same", name);
  if (name != "same_lower")
    fail("pad_type is '{}', but must be valid, custom, same or same_lower", name);
  if (op.definition->opset == Opset::ios15) fail("pad_type 'same_lower' needs ios16 or later");
  return Padding::same_lower;
}

/// `count` integers of at least `least`, which is also their default.
Shape window_list(const Op& op, std::string_view parameter, std::size_t count, std::int64_t least) {
  Shape values = op.find(parameter) != nullptr ? op.integers(parameter) : Shape(count, least);
  if (values.size() != count) {
    fail("'{}' has {}, but x of shape {} needs {}", parameter,
         plural(std::ssize(values), "element"), to_string(op.input("x").shape()), count);
  }
  for (const std::int64_t value : values) {
    if (value < least) fail("'{}' holds {}, but must be at least {}", parameter, value, least);
  }
  return values;
}

/// Everything but the outputs and the pads of the `same` modes.
std::vector<WindowAxis> declared_axes(const Op& op, const Shape& kernel, Padding padding) {
  const std::size_t count = kernel.size();
  const Shape strides = window_list(op, "strides", count, 1);
  const Shape dilations = window_list(op, "dilations", count, 1);
  const Shape pads =
      padding == Padding::custom ? window_list(op, "pad", 2 * count, 0) : Shape(2 * count, 0);
  std::vector<WindowAxis> axes;
  for (std::size_t i = 0; i < count; ++i) {
    axes.push_back({.input = op.input("x").shape()[2 + i],
                    .output = kUnknown,
                    .kernel = kernel[i],
                    .stride = strides[i],
                    .dilation = dilations[i],
                    .pad_before = pads[2 * i],
                    .pad_after = pads[2 * i + 1]});
  }
  return axes;
}

void slide_same(WindowAxis& axis, Padding padding) {
  axis.pad_before = axis.pad_after = kUnknown;
  if (axis.input == kUnknown) return;
  axis.output = ceil_div(axis.input, axis.stride);
  if (axis.kernel == kUnknown) return;
  const std::int64_t reach = checked_add((axis.output - 1) * axis.stride, axis.extent());
  const std::int64_t total = std::max<std::int64_t>(0, reach - axis.input);
  axis.pad_before = padding == Padding::same_lower ? ceil_div(total, 2) : total / 2;
  axis.pad_after = total - axis.pad_before;
}

void slide(WindowAxis& axis, Padding padding, bool ceil_mode) {
  if (padding == Padding::same || padding == Padding::same_lower) {
    slide_same(axis, padding);
    return;
  }
  if (axis.input == kUnknown || axis.kernel == kUnknown) return;
  const std::int64_t pads = axis.pad_before + axis.pad_after;
  const std::int64_t overhang = ceil_mode ? axis.stride - 1 : 0;
  const std::int64_t room = checked_add(axis.input, pads + overhang) - axis.extent();
  if (room < 0) {
    fail("a window of {} does not fit an axis of {} with {} of padding", axis.extent(), axis.input,
         pads);
  }
  axis.output = room / axis.stride + 1;
  // A last window that would start in the padding is dropped.
  if (ceil_mode && pads > 0 && (axis.output - 1) * axis.stride >= axis.input + axis.pad_before)
    --axis.output;
}

/// For `conv_transpose`. `axis.output` is already known if the op gives an `output_shape`.
void spread(WindowAxis& axis, Padding padding) {
  if (axis.input == kUnknown || axis.kernel == kUnknown) {
    if (padding == Padding::same) axis.pad_before = axis.pad_after = kUnknown;
    return;
  }
  const std::int64_t reach =
      checked_add(checked_multiply(axis.input - 1, axis.stride), axis.extent());
  if (axis.output == kUnknown) {
    axis.output = padding == Padding::same ? checked_multiply(axis.input, axis.stride)
                                           : reach - axis.pad_before - axis.pad_after;
    if (axis.output < 1) fail("the padding crops away all of an output axis of {}", reach);
  }
  if (padding == Padding::same)
    axis.pad_before = std::max<std::int64_t>(0, reach - axis.output) / 2;
  axis.pad_after = reach - axis.pad_before - axis.output;
}

Window pool_window(const Op& op, Padding padding) {
  const Value& x = op.input("x");
  Window window{x.dim(0), x.dim(1), x.dim(1), 1,
                declared_axes(op, window_list(op, "kernel_sizes", x.rank() - 2, 1), padding)};
  const bool ceil_mode = op.flag("ceil_mode");
  if (ceil_mode && x.rank() == 5) fail("ceil_mode is only for one or two spatial axes");
  if (ceil_mode && padding == Padding::same) fail("ceil_mode does not go with pad_type 'same'");
  for (WindowAxis& axis : window.axes) {
    if (ceil_mode && axis.pad_before != axis.pad_after) fail("ceil_mode needs symmetric padding");
    slide(axis, padding, ceil_mode);
  }
  return window;
}

void check_groups(const Op& op, std::int64_t groups, std::int64_t channels, std::string_view side) {
  if (groups >= 1 && (channels == kUnknown || channels % groups == 0)) return;
  fail_at(
      op.location,
      fmt::format("groups is {}, which does not divide the {} {} channels", groups, channels, side),
      "conv-groups");
}

/// The channels, and the axes as declared.
Window filter_window(const Op& op, Padding padding) {
  const Value& x = op.input("x");
  const Shape& weight = op.input("weight").shape();
  if (weight.size() != x.shape().size() || std::ranges::count(weight, 0) != 0) {
    fail("weight has shape {}, but must have the rank of x, {}, and no empty axis",
         to_string(weight), x.rank());
  }
  const bool transposed = op.kind == "conv_transpose";
  const std::int64_t groups = op.integer("groups");
  check_groups(op, groups, x.dim(1), "input");
  check_groups(op, groups, weight[0], transposed ? "input" : "output");
  const std::int64_t grouped =
      weight[1] == kUnknown ? kUnknown : checked_multiply(weight[1], groups);
  const std::int64_t in_channels = transposed ? weight[0] : grouped;
  if (!milane::compatible(Shape{in_channels}, Shape{x.dim(1)})) {
    fail("x has {}, but weight of shape {} in {} takes {}", plural(x.dim(1), "channel"),
         to_string(weight), plural(groups, "group"), in_channels);
  }
  return {x.dim(0), std::max(in_channels, x.dim(1)), transposed ? grouped : weight[0], groups,
          declared_axes(op, Shape(weight.begin() + 2, weight.end()), padding)};
}

void take_output_shape(const Op& op, Window& window) {
  const Shape shape = window_list(op, "output_shape", window.axes.size() + 2, 1);
  if (!milane::compatible(shape, window.output_shape())) {
    fail("output_shape is {}, but x and weight give {}", to_string(shape),
         to_string(window.output_shape()));
  }
  window.batch = shape[0];
  for (std::size_t i = 0; i < window.axes.size(); ++i) window.axes[i].output = shape[2 + i];
}

}  // namespace

std::int64_t WindowAxis::extent() const {
  return kernel == kUnknown ? kUnknown : checked_add(checked_multiply(kernel - 1, dilation), 1);
}

Shape Window::output_shape() const {
  Shape shape = {batch, out_channels};
  for (const WindowAxis& axis : axes) shape.push_back(axis.output);
  return shape;
}

std::array<WindowAxis, 3> Window::as_3d() const {
  std::array<WindowAxis, 3> all;
  std::ranges::copy_backward(axes, all.end());
  return all;
}

Window window_of(const Op& op) {
  const Shape& x = op.input("x").shape();
  if (x.size() < 3 || x.size() > 5)
    fail("x has shape {}, but needs a batch, channels and one to three spatial axes", to_string(x));
  if (std::find(x.begin() + 2, x.end(), 0) != x.end())
    fail("x of shape {} has an empty spatial axis", to_string(x));
  const Padding padding = padding_of(op);
  if (op.kind.ends_with("_pool")) return pool_window(op, padding);

  Window window = filter_window(op, padding);
  if (op.find("output_shape") != nullptr) take_output_shape(op, window);
  for (WindowAxis& axis : window.axes) {
    if (op.kind == "conv_transpose") {
      spread(axis, padding);
    } else {
      slide(axis, padding, false);
    }
  }
  return window;
}

MatmulDims matmul_dims(const Op& op) {
  const bool linear = op.kind == "linear";
  const Value& x = op.input("x");
  const Value& y = op.input(linear ? "weight" : "y");
  if (x.rank() == 0 || y.rank() == 0) fail("a scalar cannot be an operand; use mul");
  if (linear && y.rank() != 2) fail("weight has shape {}, but needs rank 2", to_string(y.shape()));

  MatmulDims dims;
  dims.transpose_x = !linear && x.rank() > 1 && op.flag("transpose_x");
  dims.transpose_y = linear || (y.rank() > 1 && op.flag("transpose_y"));
  const std::int64_t x_depth = x.dim(dims.transpose_x ? -2 : -1);
  const std::int64_t y_depth = y.dim(dims.transpose_y || y.rank() == 1 ? -1 : -2);
  if (!milane::compatible(Shape{x_depth}, Shape{y_depth})) {
    fail("cannot multiply {} by {}: the inner sizes {} and {} differ", to_string(x.shape()),
         to_string(y.shape()), x_depth, y_depth);
  }
  dims.k = std::max(x_depth, y_depth);
  dims.x_batch.assign(x.shape().begin(), x.shape().end() - std::min(x.rank(), 2));
  dims.y_batch.assign(y.shape().begin(), y.shape().end() - std::min(y.rank(), 2));
  dims.batch = dims.output_shape = broadcast(dims.x_batch, dims.y_batch);
  if (x.rank() > 1) {
    dims.m = x.dim(dims.transpose_x ? -1 : -2);
    dims.output_shape.push_back(dims.m);
  }
  if (y.rank() > 1) {
    dims.n = y.dim(dims.transpose_y ? -2 : -1);
    dims.output_shape.push_back(dims.n);
  }
  return dims;
}

std::vector<int> reduction_axes(const Op& op) {
  const int rank = op.input("x").rank();
  if (op.definition->parameter("axis") != nullptr)
    return {normalize_axis(op.integer("axis"), rank)};

  std::vector<int> axes;
  if (op.find("axes") == nullptr) {
    const int first = op.kind == "instance_norm" ? 2 : op.kind == "l2_norm" ? rank - 3 : 0;
    for (int axis = std::max(first, 0); axis < rank; ++axis) axes.push_back(axis);
    return axes;
  }
  for (const std::int64_t axis : op.integers("axes")) axes.push_back(normalize_axis(axis, rank));
  std::ranges::sort(axes);
  if (const auto twice = std::ranges::adjacent_find(axes); twice != axes.end())
    fail("'axes' names axis {} twice", *twice);
  return axes;
}

}  // namespace milane::mil

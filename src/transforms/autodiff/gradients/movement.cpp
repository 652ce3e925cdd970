// Ops that move data: each gradient moves it back, and sums what was read more than once.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <span>

#include "base/fail.h"
#include "base/shape.h"
#include "mil/slicing.h"
#include "transforms/autodiff/gradients/rule.h"

namespace milane::transforms {
namespace {

[[noreturn]] void no_gradient(const mil::Op& op, std::string_view when) {
  fail_at(op.location, fmt::format("{} has no gradient rule {}", op.kind, when));
}

Var reversed_along(Builder& b, Var x, const Shape& axes) {
  return b.op("reverse", {{"x", x}, {"axes", axes}});
}

/// `x` as [outer, parts, length of the axis / parts, inner].
Var axis_in_parts(Builder& b, Var x, int axis, std::int64_t parts) {
  return b.reshape(x, {product(x.shape(), 0, axis), parts, x.dim(axis) / parts,
                       product(x.shape(), axis + 1, x.rank())});
}

Shape with_length(Shape shape, int axis, std::int64_t length) {
  shape[axis] = length;
  return shape;
}

/// Puts the elements of an axis where `slice` took them from, among zeros.
Var unslice(Builder& b, Var x, int axis, mil::AxisSlice slice, std::int64_t length) {
  if (slice.stride < 0) {
    x = reversed_along(b, x, {axis});
    slice.begin += (slice.count - 1) * slice.stride;
  }
  if (const std::int64_t step = std::abs(slice.stride); step > 1 && slice.count > 1) {
    const Var spaced = reframe(b, axis_in_parts(b, x, axis, slice.count), 2, 0, step);
    x = b.reshape(spaced, with_length(x.shape(), axis, slice.count * step));
  }
  return reframe(b, x, axis, -slice.begin, length);
}

void slice_gradient(Backward& g) {
  g.give("x", [&] {
    const std::optional<mil::Slice> slice = mil::resolve_slice(g.op);
    if (!slice) no_gradient(g.op, "for bounds that are known only at run time");
    Shape counts;
    for (const mil::AxisSlice& axis : *slice) counts.push_back(axis.count);
    Var dx = g.b.reshape(g.dy(), counts);
    for (int axis = 0; axis < dx.rank(); ++axis)
      dx = unslice(g.b, dx, axis, (*slice)[axis], g["x"].dim(axis));
    return dx;
  });
}

/// Cuts the margins off one axis, and adds each to the elements that it was copied from.
Var unpad(Builder& b, Var dy, int axis, mil::PadAmount amount, const std::string& mode) {
  const std::int64_t length = dy.dim(axis) - amount.before - amount.after;
  Var dx = b.slice(dy, axis, amount.before, length);
  for (const bool first : {true, false}) {
    const std::int64_t count = first ? amount.before : amount.after;
    if (mode == "constant" || count == 0) continue;
    const Var margin = b.slice(dy, axis, first ? 0 : amount.before + length, count);
    const mil::AxisSlice source = mode == "reflect"
                                      ? mil::AxisSlice{first ? count : length - 2, -1, count}
                                      : mil::AxisSlice{first ? 0 : length - 1, 1, 1};
    const Var copies = mode == "reflect" ? margin : b.reduce("reduce_sum", margin, {axis});
    dx = dx + unslice(b, copies, axis, source, length);
  }
  return dx;
}

void pad_gradient(Backward& g) {
  g.give("x", [&] {
    const auto amounts = mil::pad_amounts(g.op);
    if (!amounts) no_gradient(g.op, "for amounts that are known only at run time");
    Var dx = g.dy();
    for (int axis = 0; axis < dx.rank(); ++axis)
      dx = unpad(g.b, dx, axis, (*amounts)[axis], g.op.text("mode"));
    return dx;
  });
}

void join_gradient(Backward& g) {
  const std::span<const mil::Value* const> values = g.op.inputs("values");
  const int axis = normalize_axis(g.op.integer("axis"), g.y().rank());
  const bool interleaved = g.op.kind == "concat" && g.op.flag("interleave");
  const Var dy = interleaved ? axis_in_parts(g.b, g.dy(), axis, values[0]->dim(axis)) : g.dy();
  std::int64_t begin = 0;
  for (const mil::Value* value : values) {
    const std::int64_t count = interleaved || value->rank() < dy.rank() ? 1 : value->dim(axis);
    g.give(*value, [&] {
      const Var part = g.b.slice(dy, interleaved ? 2 : axis, begin, interleaved ? 1 : count);
      return g.b.reshape(part, value->shape());
    });
    begin += count;
  }
}

void tile_gradient(Backward& g) {
  g.give("x", [&] {
    Var dx = g.dy();
    for (int axis = 0; axis < dx.rank(); ++axis) {
      const std::int64_t length = g["x"].dim(axis);
      if (dx.dim(axis) == length) continue;
      const Var copies = axis_in_parts(g.b, dx, axis, dx.dim(axis) / length);
      dx =
          g.b.reshape(g.b.reduce("reduce_sum", copies, {1}), with_length(dx.shape(), axis, length));
    }
    return dx;
  });
}

void gather_gradient(Backward& g) {
  g.give("x", [&] {
    if (g.op.find("batch_dims") != nullptr && g.op.integer("batch_dims") != 0)
      no_gradient(g.op, "for batch_dims other than 0");
    const Var x = g["x"];
    Var indices = g.b.cast(g["indices"], DType::int32);
    Var updates = g.dy();
    Operands operands{{"data", g.b.constant(Tensor(x.dtype(), x.shape()))}, {"mode", "add"}};
    if (g.op.kind != "gather_nd") operands.emplace_back("axis", g.op.integer("axis"));
    if (g.op.kind == "gather") {
      const std::int64_t count = element_count(indices.shape());
      const int axis = normalize_axis(g.op.integer("axis"), x.rank());
      indices = g.b.reshape(indices, {count});
      updates = g.b.reshape(updates, with_length(x.shape(), axis, count));
    }
    operands.insert(operands.end(), {{"indices", indices}, {"updates", updates}});
    return g.b.op("scatter" + g.op.kind.substr(std::string_view("gather").size()), operands);
  });
}

/// For an op that `inverse` undoes.
void shuffle_gradient(Backward& g, const char* factor, const char* inverse,
                      const char* its_factor) {
  g.give("x", [&] { return g.b.op(inverse, {{"x", g.dy()}, {its_factor, g.op.integer(factor)}}); });
}

void add_reordering_gradients(GradientRules& rules) {
  for (const char* kind :
       {"expand_dims", "flatten2d", "identity", "reshape", "reshape_like", "squeeze"}) {
    rules[kind] = [](Backward& g) {
      g.give("x", [&] { return g.b.reshape(g.dy(), g["x"].shape()); });
    };
  }
  rules["transpose"] = [](Backward& g) {
    const Shape forward = mil::permutation(g.op);
    Shape back(forward.size());
    for (std::int64_t axis = 0; axis < std::ssize(forward); ++axis) back[forward[axis]] = axis;
    g.give("x", [&] { return g.b.transpose(g.dy(), back); });
  };
  rules["reverse"] = [](Backward& g) {
    const Var axes = g.op.find("axes") != nullptr ? g["axes"] : Var();
    g.give("x", [&] { return g.b.op("reverse", {{"x", g.dy()}, {"axes", axes}}); });
  };
  rules["depth_to_space"] = [](Backward& g) {
    shuffle_gradient(g, "block_size", "space_to_depth", "block_size");
  };
  rules["space_to_depth"] = [](Backward& g) {
    shuffle_gradient(g, "block_size", "depth_to_space", "block_size");
  };
  rules["pixel_shuffle"] = [](Backward& g) {
    shuffle_gradient(g, "upscale_factor", "pixel_unshuffle", "downscale_factor");
  };
  rules["pixel_unshuffle"] = [](Backward& g) {
    shuffle_gradient(g, "downscale_factor", "pixel_shuffle", "upscale_factor");
  };
}

}  // namespace

void add_movement_gradients(GradientRules& rules) {
  add_reordering_gradients(rules);
  rules.insert({{"concat", join_gradient},
                {"stack", join_gradient},
                {"crop", slice_gradient},
                {"slice_by_index", slice_gradient},
                {"slice_by_size", slice_gradient},
                {"gather", gather_gradient},
                {"gather_along_axis", gather_gradient},
                {"gather_nd", gather_gradient},
                {"pad", pad_gradient},
                {"tile", tile_gradient}});
  rules["split"] = [](Backward& g) {
    std::vector<Var> parts;
    for (std::size_t i = 0; i < g.op.results.size(); ++i) parts.push_back(g.dy(i));
    g.give("x", [&] { return g.b.concat(parts, g.op.integer("axis")); });
  };
}

}  // namespace milane::transforms

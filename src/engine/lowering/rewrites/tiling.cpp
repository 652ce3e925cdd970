// An op on an axis that is too long becomes one op for each tile, and a concat. The next op takes
// its tiles from that concat, which is then dead: the whole tensor exists only where the CPU
// cuts a port into tiles, or joins them.

#include <algorithm>
#include <optional>

#include "base/numbers.h"
#include "base/shape.h"
#include "engine/lowering/rewrites/forms.h"
#include "engine/lowering/rewrites/rewrites.h"
#include "engine/rules/rules.h"
#include "mil/window.h"
#include "transforms/simplify.h"

namespace milane::engine {
namespace {

using MakeTile = FunctionRef<Var(std::int64_t begin, std::int64_t count)>;

// Even tiles of at most `most`, in whole rows of 64 bytes where that fits. None if too many.
std::vector<Var> make_tiles(std::int64_t length, std::int64_t most, MakeTile make) {
  const std::int64_t count = ceil_div(length, most);
  if (count > kMostParts) return {};
  const std::int64_t size = std::min(most, round_up(ceil_div(length, count), 32));
  std::vector<Var> tiles;
  for (std::int64_t begin = 0; begin < length; begin += size) {
    tiles.push_back(make(begin, std::min(size, length - begin)));
  }
  return tiles;
}

Var joined(const Site& at, int axis, std::int64_t most, MakeTile make) {
  const std::vector<Var> tiles = make_tiles(at.shape()[axis], most, make);
  return tiles.empty() ? Var() : at.b.concat(tiles, axis);
}

Var combined(std::string_view kind, const std::vector<Var>& tiles) {
  Var total;
  for (const Var tile : tiles) total = total ? builder_of(tile).binary(kind, total, tile) : tile;
  return total;
}

std::optional<int> long_axis_of(const Shape& shape, const Chip& chip) {
  const int rank = static_cast<int>(shape.size());
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] > axis_limit(chip, rank, axis)) return axis;
  }
  return std::nullopt;
}

// A tile along an axis that is counted from the end, unless `x` is broadcast along it.
Var broadcast_tile(Var x, std::int64_t from_end, std::int64_t begin, std::int64_t count) {
  const bool has_axis = x && x.rank() >= -from_end && x.dim(from_end) > 1;
  return has_axis ? take(x, from_end, begin, count) : x;
}

// For an op whose result's `axis` is the `source` axis of its `x`.
Var tile_parallel(const Site& at, int axis, std::int64_t source) {
  return joined(at, axis, at.chip.max_width, [&](std::int64_t begin, std::int64_t count) {
    return at.with({{"x", take(at["x"], source, begin, count)}});
  });
}

Var tile_elementwise(const Site& at, int axis) {
  return joined(at, axis, at.chip.max_width, [&](std::int64_t begin, std::int64_t count) {
    Operands changes;
    for (const mil::Argument& argument : at.op.arguments) {
      if (!is_elementwise_operand(argument.name)) continue;
      changes.emplace_back(
          argument.name,
          broadcast_tile(at[argument.name], axis - std::ssize(at.shape()), begin, count));
    }
    return at.with(changes);
  });
}

// A product or a convolution as a sum over tiles of the axis that it sums along.
Var split_sums(const Site& at, std::int64_t most) {
  const char* second = at.op.kind == "matmul" ? "y" : "weight";
  std::int64_t x_axis = 1;
  std::int64_t y_axis = 1;
  if (at.op.kind != "conv") {
    const mil::MatmulDims dims = mil::matmul_dims(at.op);
    x_axis = dims.transpose_x ? -2 : -1;
    y_axis = dims.transpose_y ? -1 : -2;
  } else if (at.op.integer("groups") != 1) {
    return {};
  }
  const auto partial_sum = [&](std::int64_t begin, std::int64_t count) {
    return at.with({{"x", take(at["x"], x_axis, begin, count)},
                    {second, take(at[second], y_axis, begin, count)},
                    {"bias", begin == 0 ? at["bias"] : Var()}});
  };
  return combined("add", make_tiles(at["x"].dim(x_axis), most, partial_sum));
}

Var tile_product(const Site& at, std::optional<int> axis) {
  if (!axis) return split_sums(at, at.chip.max_width);
  const mil::MatmulDims dims = mil::matmul_dims(at.op);
  const char* second = at.op.kind == "matmul" ? "y" : "weight";
  const std::int64_t from_end = *axis - std::ssize(at.shape());
  return joined(at, *axis, at.chip.max_width, [&](std::int64_t begin, std::int64_t count) {
    if (from_end == -1) {
      return at.with({{second, take(at[second], dims.transpose_y ? -2 : -1, begin, count)},
                      {"bias", broadcast_tile(at["bias"], -1, begin, count)}});
    }
    if (from_end == -2) {
      return at.with({{"x", take(at["x"], dims.transpose_x ? -1 : -2, begin, count)}});
    }
    return at.with({{"x", broadcast_tile(at["x"], from_end, begin, count)},
                    {second, broadcast_tile(at[second], from_end, begin, count)}});
  });
}

// Each tile of the output reads its own span of the input, which overlaps the next.
Var tile_space(const Site& at, const mil::Window& window, int axis) {
  const mil::WindowAxis& along = window.axes[axis - 2];
  const bool rounds_up = at.op.constant("ceil_mode") != nullptr && at.op.flag("ceil_mode");
  // A tile must not lie wholly in the padding.
  if (along.extent() > at.chip.max_width || rounds_up ||
      std::max(along.pad_before, along.pad_after) >= along.extent()) {
    return {};
  }
  const std::int64_t most = (at.chip.max_width - along.extent()) / along.stride + 1;
  return joined(at, axis, most, [&](std::int64_t begin, std::int64_t count) {
    const std::int64_t first = begin * along.stride - along.pad_before;
    const std::int64_t end = first + (count - 1) * along.stride + along.extent();
    Shape pad;
    for (const mil::WindowAxis& each : window.axes) {
      pad.insert(pad.end(), {each.pad_before, each.pad_after});
    }
    const std::int64_t before = pad[2 * (axis - 2)] = std::max<std::int64_t>(-first, 0);
    const std::int64_t after = pad[2 * (axis - 2) + 1] =
        std::max<std::int64_t>(end - along.input, 0);
    return at.with({{"x", take(at["x"], axis, first + before, end - after - first - before)},
                    {"pad_type", "custom"},
                    {"pad", pad}});
  });
}

Var tile_window(const Site& at, std::optional<int> result_axis) {
  const mil::Window window = mil::window_of(at.op);
  const std::optional<int> axis =
      result_axis ? result_axis : long_axis_of(at["x"].shape(), at.chip);
  if (!axis) return {};
  if (*axis >= 2) return tile_space(at, window, *axis);
  if (*axis == 0 || at.op.kind != "conv") return tile_parallel(at, *axis, *axis);
  if (!result_axis || window.groups != 1) return split_sums(at, at.chip.max_width);
  return joined(at, 1, at.chip.max_width, [&](std::int64_t begin, std::int64_t count) {
    return at.with({{"weight", take(at["weight"], 0, begin, count)},
                    {"bias", broadcast_tile(at["bias"], -1, begin, count)}});
  });
}

Var reduce_tiles(const Site& at, int axis) {
  const std::string& kind = at.op.kind;
  const bool is_mean = kind == "reduce_mean";
  const bool adds =
      is_mean || kind == "reduce_sum" || kind == "reduce_l1_norm" || kind == "reduce_sum_square";
  if (!adds && kind != "reduce_max" && kind != "reduce_min") return {};
  const std::int64_t length = at["x"].dim(axis);
  const auto partial = [&](std::int64_t begin, std::int64_t count) {
    const Var part = at.with({{"x", take(at["x"], axis, begin, count)}});
    return is_mean ? part * (static_cast<double>(count) / static_cast<double>(length)) : part;
  };
  return combined(adds                   ? "add"
                  : kind == "reduce_max" ? "maximum"
                                         : "minimum",
                  make_tiles(length, at.chip.max_width, partial));
}

// A softmax along a long axis, in ops that can be tiled.
Var spelled_softmax(const Site& at, int axis) {
  const Var powers = at.b.unary("exp", at["x"] - at.b.reduce("reduce_max", at["x"], {axis}));
  return powers / at.b.reduce("reduce_sum", powers, {axis});
}

// For a reduction, a softmax or a layer norm.
Var tile_lanes(const Site& at) {
  const std::optional<int> axis = long_axis_of(at["x"].shape(), at.chip);
  if (!axis) return {};
  const std::vector<int> axes = mil::reduction_axes(at.op);
  if (std::ranges::count(axes, *axis) > 0) {
    return at.op.kind == "softmax" ? spelled_softmax(at, *axis) : reduce_tiles(at, *axis);
  }
  const bool drops_axes = std::ssize(at.shape()) < at["x"].rank();
  const auto earlier = std::ranges::count_if(axes, [&](int other) { return other < *axis; });
  return tile_parallel(at, *axis - (drops_axes ? static_cast<int>(earlier) : 0), *axis);
}

Var tile_concat(const Site& at, int axis) {
  if (normalize_axis(at.op.integer("axis"), at.shape().size()) == axis) return {};
  return joined(at, axis, at.chip.max_width, [&](std::int64_t begin, std::int64_t count) {
    std::vector<Var> parts;
    for (const mil::Value* part : at.op.inputs("values")) {
      parts.push_back(take(at.r[*part], axis, begin, count));
    }
    return at.with({{"values", parts}});
  });
}

// Only where the long axis comes through as it is.
Var tile_reshape(const Site& at, int axis) {
  const Shape& from = at["x"].shape();
  for (std::size_t source = 0; source < from.size(); ++source) {
    if (from[source] != at.shape()[axis] ||
        product(from, 0, source) != product(at.shape(), 0, axis)) {
      continue;
    }
    return joined(at, axis, at.chip.max_width, [&](std::int64_t begin, std::int64_t count) {
      Shape shape = at.shape();
      shape[axis] = count;
      return reshaped(take(at["x"], static_cast<std::int64_t>(source), begin, count), shape);
    });
  }
  return {};
}

// A slice of tiles reads the tiles. Any other slice of a long axis is how tiles begin.
Var slice_tiles(const Site& at, mil::Slice slice) {
  const std::optional<int> axis = long_axis_of(at["x"].shape(), at.chip);
  const mil::Op* concat = producer_of(at["x"], "concat");
  if (!axis || concat == nullptr || slice[*axis].stride != 1 || concat->flag("interleave") ||
      normalize_axis(concat->integer("axis"), slice.size()) != *axis) {
    return {};
  }
  const mil::AxisSlice range = slice[*axis];
  const auto tile = [&](std::int64_t begin, std::int64_t count) {
    mil::Slice rest = slice;
    rest[*axis] = {.count = count};
    return take_slice(take(at["x"], *axis, range.begin + begin, count), rest);
  };
  const std::vector<Var> tiles = make_tiles(range.count, at.chip.max_width, tile);
  return tiles.empty() ? Var() : reshaped(at.b.concat(tiles, *axis), at.shape());
}

}  // namespace

Replacement tile_long_axis(const Site& at) {
  const std::string& kind = at.op.kind;
  const std::optional<int> axis = long_axis_of(at.shape(), at.chip);
  if (kind == "matmul" || kind == "linear") return tile_product(at, axis);
  if (kind == "conv" || kind.ends_with("_pool")) return tile_window(at, axis);
  if (kind.starts_with("reduce_") || kind == "softmax" || kind == "layer_norm")
    return tile_lanes(at);
  if (kind.starts_with("slice_by_")) {
    const std::optional<mil::Slice> slice = mil::resolve_slice(at.op);
    return slice ? slice_tiles(at, *slice) : Var();
  }
  if (!axis) return {};
  if (is_elementwise(at.op)) return tile_elementwise(at, *axis);
  if (kind == "transpose") return tile_parallel(at, *axis, mil::permutation(at.op)[*axis]);
  if (kind == "concat") return tile_concat(at, *axis);
  return transforms::is_reshape(at.op) ? tile_reshape(at, *axis) : Var();
}

Replacement halve_sums(const Site& at) {
  const std::int64_t terms = at["x"].dim(at.op.kind == "conv" ? 1 : -1);
  return split_sums(at, std::min(ceil_div(terms, 2), at.chip.max_width));
}

}  // namespace milane::engine

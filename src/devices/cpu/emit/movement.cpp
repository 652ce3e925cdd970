// Ops that move data to places known beforehand. Most need no step at all.
#include <algorithm>
#include <optional>
#include <set>
#include <span>

#include "base/shape.h"
#include "devices/cpu/emit/emit.h"

namespace milane::devices::cpu {
namespace {

/// `x` with each axis `repeats` times over: as a whole, or else element by element.
View repeated(Planner& planner, const View& x, const Shape& repeats, bool as_a_whole) {
  View doubled{x.storage, x.offset, x.dtype};
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    doubled.shape.insert(doubled.shape.end(), {repeats[axis], x.shape[axis]});
    doubled.strides.insert(doubled.strides.end(), {0, x.strides[axis]});
    if (!as_a_whole) {
      std::swap(doubled.shape.end()[-2], doubled.shape.back());
      std::swap(doubled.strides.end()[-2], doubled.strides.back());
    }
    shape.push_back(repeats[axis] * x.shape[axis]);
  }
  if (std::optional<View> free = doubled.reshaped(shape)) return *std::move(free);
  View output = planner.temporary(x.dtype, shape, x.order());
  planner.copy(doubled, *output.reshaped(doubled.shape));
  return output;
}

/// `tile`, or a nearest-neighbour enlargement by whole factors.
std::optional<View> repetition(Planner& planner, const mil::Op& op) {
  const mil::Value& x = op.input("x");
  const Shape& shape = op.result().shape();
  if (std::ssize(shape) != x.rank()) return std::nullopt;
  Shape repeats;
  for (int axis = 0; axis < x.rank(); ++axis) repeats.push_back(shape[axis] / x.dim(axis));
  if (op.kind != "tile") {
    const auto factor = [&](const char* name) { return planner.constants().scalar(op, name); };
    if (factor("scale_factor_height") != static_cast<float>(repeats.end()[-2]) ||
        factor("scale_factor_width") != static_cast<float>(repeats.back())) {
      return std::nullopt;
    }
  }
  return repeated(planner, planner.view(x), repeats, op.kind == "tile");
}

View reversed(View view, const mil::Op& op) {
  const Shape axes = op.find("axes") != nullptr ? op.integers("axes") : row_major(view.rank());
  for (const std::int64_t given : axes) {
    const int axis = normalize_axis(given, view.rank());
    view = view.sliced(axis, {view.shape[axis] - 1, -1, view.shape[axis]});
  }
  return view;
}

std::optional<View> single_view(Planner& planner, const mil::Op& op) {
  static const std::set<std::string_view> reshapes = {"reshape",     "reshape_like", "identity",
                                                      "expand_dims", "squeeze",      "flatten2d"};
  const Shape& shape = op.result().shape();
  if (reshapes.contains(op.kind)) {
    // A shape that is computed has to be checked when it is known.
    if (op.kind == "reshape" && op.constant("shape") == nullptr) return std::nullopt;
    return planner.reshaped(planner.view(op.input("x")), shape);
  }
  if (op.kind == "transpose") return planner.view(op.input("x")).transposed(mil::permutation(op));
  if (op.kind == "reverse") return reversed(planner.view(op.input("x")), op);
  if (op.kind == "tile" && op.constant("reps") == nullptr) return std::nullopt;
  if (op.kind == "tile" || op.kind == "upsample_nearest_neighbor") return repetition(planner, op);
  if (op.kind == "fill" || op.kind == "fill_like") {
    if (op.constant("value") == nullptr) return std::nullopt;
    const Tensor value = op.constant("value")->to(op.result().dtype()).reshaped({});
    return planner.constant(value).broadcast_to(shape);
  }
  if (op.kind != "slice_by_index" && op.kind != "slice_by_size" && op.kind != "crop") {
    return std::nullopt;
  }
  const std::optional<mil::Slice> slice = mil::resolve_slice(op);
  if (!slice) return std::nullopt;
  return planner.view(op.input("x")).sliced(*slice).reshaped(shape);
}

void join(Planner& planner, const mil::Op& op) {
  const mil::Value& result = op.result();
  const int axis = normalize_axis(op.integer("axis"), result.rank());
  const std::span<const mil::Value* const> values = op.inputs("values");
  const bool interleaves = op.kind == "concat" && op.flag("interleave");
  std::vector<View> parts;
  for (const mil::Value* value : values) {
    Shape shape = result.shape();
    shape[axis] = op.kind == "stack" ? 1 : value->dim(axis);
    parts.push_back(*planner.view(*value).reshaped(shape));
  }
  const View& largest = *std::ranges::max_element(parts, {}, &View::size);
  const bool keeps_layout = op.kind == "concat" && !planner.uses().is_output(result);
  const View output = planner.temporary(planner.storage_type(result), result.shape(),
                                        keeps_layout ? largest.order() : row_major(result.rank()));
  std::int64_t begin = 0;
  for (const View& part : parts) {
    planner.copy(
        part, output.sliced(axis, {begin, interleaves ? std::ssize(parts) : 1, part.shape[axis]}));
    begin += interleaves ? 1 : part.shape[axis];
  }
  planner.define(result, output);
}

bool pad(Planner& planner, const mil::Op& op) {
  const auto amounts = mil::pad_amounts(op);
  const std::optional<float> value = planner.constants().scalar(op, "constant_val");
  if (!amounts || !value || !is_float(op.result().dtype())) return false;
  const View x = planner.view(op.input("x"));
  const View output = planner.temporary(DType::fp32, op.result().shape(), x.order());
  mil::Slice done;
  for (int axis = 0; axis < x.rank(); ++axis)
    done.push_back({(*amounts)[axis].before, 1, x.shape[axis]});
  planner.copy(x, output.sliced(done));

  // Axis by axis, each margin is as wide as all that is done, which fills the corners.
  const std::string& mode = op.text("mode");
  const std::int64_t mirror = mode == "reflect" ? 1 : 0;
  const View filler = planner.constant(Tensor::scalar(DType::fp32, *value));
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto [before, after] = (*amounts)[axis];
    const std::int64_t end = before + x.shape[axis];
    done[axis] = {0, 1, output.shape[axis]};
    const View band = output.sliced(done);
    const auto fill = [&](std::int64_t begin, std::int64_t count, std::int64_t source) {
      planner.copy(mode == "constant" ? filler : band.sliced(axis, {source, -mirror, count}),
                   band.sliced(axis, {begin, 1, count}));
    };
    fill(0, before, before + mirror * before);
    fill(end, after, end - 1 - mirror);
  }
  planner.define(op.result(), output);
  return true;
}

}  // namespace

bool emit_view(Planner& planner, const mil::Op& op) {
  if (op.kind == "split") {
    const View x = planner.view(op.input("x"));
    const int axis = normalize_axis(op.integer("axis"), x.rank());
    std::int64_t begin = 0;
    for (const mil::Value* part : op.results) {
      planner.define(*part, x.sliced(axis, {begin, 1, part->dim(axis)}));
      begin += part->dim(axis);
    }
    return true;
  }
  std::optional<View> view = single_view(planner, op);
  if (!view) return false;
  planner.define(op.result(), *std::move(view));
  return true;
}

bool emit_assembly(Planner& planner, const mil::Op& op) {
  if (op.kind == "pad") return pad(planner, op);
  if (op.kind != "concat" && op.kind != "stack") return false;
  if (op.inputs("values")[0]->rank() == 0 && op.kind == "concat") return false;
  join(planner, op);
  return true;
}

}  // namespace milane::devices::cpu

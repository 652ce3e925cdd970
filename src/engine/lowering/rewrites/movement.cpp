// Ops that only move elements to places known beforehand, as slices and concats.

#include <algorithm>
#include <map>
#include <optional>

#include "base/shape.h"
#include "engine/lowering/rewrites/forms.h"
#include "engine/lowering/rewrites/rewrites.h"

namespace milane::engine {
namespace {

// Evenly spaced, rising runs that list `indices`; none if one lies outside the axis.
std::vector<mil::AxisSlice> runs_of(const Shape& indices, std::int64_t length) {
  std::vector<mil::AxisSlice> runs;
  for (std::int64_t index : indices) {
    if (index < -length || index >= length) return {};
    if (index < 0) index += length;
    mil::AxisSlice* last = runs.empty() ? nullptr : &runs.back();
    if (last != nullptr && last->count == 1 && index > last->begin)
      last->stride = index - last->begin;
    if (last != nullptr && index == last->begin + last->count * last->stride) {
      ++last->count;
    } else {
      runs.push_back({.begin = index, .count = 1});
    }
  }
  return runs;
}

Var gather_runs(Var x, std::int64_t axis, const Shape& indices) {
  const std::vector<mil::AxisSlice> runs = runs_of(indices, x.dim(axis));
  if (runs.empty() || std::ssize(runs) > kMostParts) return {};
  std::vector<Var> parts;
  for (const mil::AxisSlice& run : runs) parts.push_back(take_every(x, axis, run));
  return builder_of(x).concat(parts, axis);
}

Var static_gather(const Site& at) {
  const Tensor* batch_dims = at.op.constant("batch_dims");
  if (at.op.constant("indices") == nullptr || (batch_dims != nullptr && batch_dims->at(0) != 0)) {
    return {};
  }
  const Var picked = gather_runs(at["x"], at.op.integer("axis"), at.op.integers("indices"));
  return picked ? reshaped(picked, at.shape()) : Var();
}

// The axis is cut into stretches that are kept, and stretches that take consecutive updates.
// coremltools writes a GRU's outputs so, and before iOS18 any assignment to a slice.
Var static_scatter(const Site& at) {
  static const std::map<std::string_view, std::string_view> combiners = {
      {"add", "add"},      {"sub", "sub"},     {"mul", "mul"},
      {"div", "real_div"}, {"max", "maximum"}, {"min", "minimum"}};
  if (at.op.constant("indices") == nullptr) return {};
  const Var data = at["data"];
  const int axis = normalize_axis(at.op.integer("axis"), data.rank());
  const std::int64_t length = data.dim(axis);
  const bool from_end =
      at.op.constant("validate_indices") == nullptr || !at.op.flag("validate_indices");
  struct Stretch {
    std::int64_t update;
    std::int64_t count;
  };
  std::map<std::int64_t, Stretch> stretches;  // By their first place.
  Shape shape = data.shape();
  shape[axis] = 0;
  auto last = stretches.end();
  for (std::int64_t place : at.op.integers("indices")) {
    if (place < 0 && from_end) place += length;
    if (place < 0 || place >= length) return {};
    if (last != stretches.end() && place == last->first + last->second.count) {
      ++last->second.count;
    } else {
      if (stretches.contains(place) || std::ssize(stretches) * 2 >= kMostParts) return {};
      last = stretches.emplace(place, Stretch{shape[axis], 1}).first;
    }
    ++shape[axis];
  }
  const Var updates = reshaped(at["updates"], shape);
  const auto combiner = combiners.find(at.op.text("mode"));
  std::vector<Var> parts;
  std::int64_t done = 0;
  for (const auto& [place, stretch] : stretches) {
    if (place < done) return {};  // A place that is updated twice.
    if (place > done) parts.push_back(take(data, axis, done, place - done));
    const Var part = take(updates, axis, stretch.update, stretch.count);
    parts.push_back(
        combiner == combiners.end()
            ? part
            : at.b.binary(combiner->second, take(data, axis, place, stretch.count), part));
    done = place + stretch.count;
  }
  if (done < length) parts.push_back(take(data, axis, done, length - done));
  return at.b.concat(parts, axis);
}

// One slice for each window or for each place in a window, whichever is fewer.
Var windows(const Site& at) {
  const Var x = at["x"];
  const int axis = normalize_axis(at.op.integer("axis"), x.rank());
  const std::int64_t count = at.shape()[axis];
  const std::int64_t size = at.op.integer("size");
  const std::int64_t stride = at.op.integer("stride");
  if (std::min(count, size) > kMostParts) return {};
  const bool by_window = count <= size;
  const int joined = by_window ? axis : axis + 1;
  std::vector<Var> parts;
  for (std::int64_t i = 0; i < std::min(count, size); ++i) {
    const mil::AxisSlice range =
        by_window ? mil::AxisSlice{i * stride, 1, size} : mil::AxisSlice{i, stride, count};
    parts.push_back(with_unit_axis(take_every(x, axis, range), joined));
  }
  return at.b.concat(parts, joined);
}

// The update grows, axis by axis from the last, by what lies on each side of it.
Var static_update(const Site& at) {
  const std::optional<mil::Slice> slice = mil::resolve_slice(at.op);
  const auto is_dense = [](const mil::AxisSlice& range) {
    return range.stride == 1 || range.count == 1;
  };
  if (!slice || !std::ranges::all_of(*slice, is_dense)) return {};
  Shape counts;
  std::vector<Var> regions = {at["x"]};
  for (const mil::AxisSlice& range : *slice) {
    regions.push_back(take(regions.back(), std::ssize(counts), range.begin, range.count));
    counts.push_back(range.count);
  }
  Var block = reshaped(at["update"], counts);
  for (std::int64_t axis = std::ssize(counts) - 1; axis >= 0; --axis) {
    const Var region = regions[axis];
    const std::int64_t begin = (*slice)[axis].begin;
    const std::int64_t end = begin + counts[axis];
    std::vector<Var> parts = {block};
    if (begin > 0) parts.insert(parts.begin(), take(region, axis, 0, begin));
    if (end < region.dim(axis)) parts.push_back(take(region, axis, end, region.dim(axis) - end));
    block = at.b.concat(parts, axis);
  }
  return block;
}

// What lies beyond one end of an axis, for a mode other than "constant".
Var beyond(Var x, int axis, std::int64_t count, bool before, bool reflect) {
  Builder b = builder_of(x);
  const std::int64_t last = x.dim(axis) - 1;
  if (reflect) {
    const Var inner = take(x, axis, before ? 1 : last - count, count);
    return count == 1 ? inner : b.op("reverse", {{"x", inner}, {"axes", Shape{axis}}});
  }
  Shape repeats(x.rank(), 1);
  repeats[axis] = count;
  return b.op("tile", {{"x", take(x, axis, before ? 0 : last, 1)}, {"reps", repeats}});
}

}  // namespace

Replacement decompose_movement(const Site& at) {
  const std::string& kind = at.op.kind;
  if (kind == "identity") return at["x"];
  if (kind == "reshape_like") return reshaped(at["x"], at.shape());
  if (kind == "gather") return static_gather(at);
  if (kind == "scatter") return static_scatter(at);
  if (kind == "sliding_windows") return windows(at);
  if (kind == "slice_update") return static_update(at);
  return {};
}

Replacement pad_by_concat(const Site& at) {
  const auto amounts = mil::pad_amounts(at.op);
  const std::string& mode = at.op.text("mode");
  if (!amounts || at.op.constant("constant_val") == nullptr) return {};
  Var x = at["x"];
  for (int axis = 0; axis < x.rank(); ++axis) {
    const mil::PadAmount amount = (*amounts)[axis];
    if (mode == "constant") {
      x = padded(x, axis, amount, at.op.real("constant_val"));
      continue;
    }
    std::vector<Var> parts;
    if (amount.before > 0) parts.push_back(beyond(x, axis, amount.before, true, mode == "reflect"));
    parts.push_back(x);
    if (amount.after > 0) parts.push_back(beyond(x, axis, amount.after, false, mode == "reflect"));
    x = at.b.concat(parts, axis);
  }
  return x;
}

}  // namespace milane::engine

#include "mil/slicing.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "mil/ops/dims.h"

namespace milane::mil {
namespace {

// An argument that has an element for each axis of `x`; nothing if it is absent or computed.
std::optional<Shape> per_axis(const Op& op, std::string_view parameter) {
  const Value* value = op.find(parameter);
  if (value == nullptr) return std::nullopt;
  const int rank = op.input("x").rank();
  if (value->type.ranked && !milane::compatible(value->shape(), {rank})) {
    fail("'{}' needs one element for each of the {} axes of 'x', but has shape {}", parameter, rank,
         to_string(value->shape()));
  }
  return known_integers(op, parameter);
}

// Where the count is known but not the place, as for a computed `begin`.
AxisSlice unplaced(std::int64_t count) { return {kUnknown, 1, count}; }

Slice slice_by_indices(const Op& op) {
  const Shape& shape = op.input("x").shape();
  const std::optional<Shape> begin = per_axis(op, "begin");
  const std::optional<Shape> end = per_axis(op, "end");
  const Shape stride = per_axis(op, "stride").value_or(Shape(shape.size(), 1));
  const Shape begin_mask = per_axis(op, "begin_mask").value_or(Shape(shape.size()));
  const Shape end_mask = per_axis(op, "end_mask").value_or(Shape(shape.size()));
  const Shape squeeze_mask = per_axis(op, "squeeze_mask").value_or(Shape(shape.size()));

  Slice slice;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::optional<std::int64_t> from;
    std::optional<std::int64_t> to;
    if (begin && begin_mask[axis] == 0) from = (*begin)[axis];
    if (end && end_mask[axis] == 0) to = (*end)[axis];
    const bool starts = shape[axis] != kUnknown && (from || begin_mask[axis] != 0);
    if (squeeze_mask[axis] != 0) {
      slice.push_back(starts ? slice_sized(shape[axis], from.value_or(0), 1) : unplaced(1));
      slice.back().squeezed = true;
    } else if (starts && (to || end_mask[axis] != 0)) {
      slice.push_back(slice_range(shape[axis], from, to, stride[axis]));
    } else {
      slice.push_back(unplaced(kUnknown));
    }
  }
  return slice;
}

Slice slice_by_sizes(const Op& op) {
  const Shape& shape = op.input("x").shape();
  const std::optional<Shape> begin = per_axis(op, "begin");
  const std::optional<Shape> size = per_axis(op, "size");
  Slice slice;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (size && (*size)[axis] < -1) fail("'size' must not be below -1, but is {}", (*size)[axis]);
    if (begin && size && shape[axis] != kUnknown) {
      slice.push_back(slice_sized(shape[axis], (*begin)[axis], (*size)[axis]));
    } else {
      slice.push_back(unplaced(size && (*size)[axis] != -1 ? (*size)[axis] : kUnknown));
    }
  }
  return slice;
}

AxisSlice cropped_axis(const Op& op, std::string_view parameter, std::int64_t length) {
  const Shape cut = op.integers(parameter);
  if (cut.size() != 2 || cut[0] < 0 || cut[1] < 0) {
    fail("'{}' must be two amounts that are not negative", parameter);
  }
  if (length == kUnknown) return unplaced(kUnknown);
  if (cut[0] + cut[1] > length) {
    fail("'{}' cuts {} from an axis of length {}", parameter, cut[0] + cut[1], length);
  }
  return {cut[0], 1, length - cut[0] - cut[1]};
}

Slice slice_by_crops(const Op& op) {
  const Shape& shape = shape_of_rank(op, "x", 3, kMaxRank);
  Slice slice;
  for (const std::int64_t length : shape) slice.push_back({0, 1, length});
  slice[shape.size() - 2] = cropped_axis(op, "crop_height", shape[shape.size() - 2]);
  slice.back() = cropped_axis(op, "crop_width", shape.back());
  return slice;
}

// Begins and counts may be unknown.
std::optional<Slice> partial_slice(const Op& op) {
  if (op.kind == "slice_by_index" || op.kind == "slice_update") return slice_by_indices(op);
  if (op.kind == "slice_by_size") return slice_by_sizes(op);
  if (op.kind == "crop") return slice_by_crops(op);
  return std::nullopt;
}

}  // namespace

AxisSlice slice_range(std::int64_t length, std::optional<std::int64_t> begin,
                      std::optional<std::int64_t> end, std::int64_t stride) {
  if (stride == 0) fail("a slice's stride must not be 0");
  // Backwards, a slice runs from the last element to just before the first.
  const std::int64_t low = stride > 0 ? 0 : -1;
  const std::int64_t high = length + low;
  const auto place = [&](std::int64_t index) {
    return std::clamp(index < 0 ? index + length : index, low, high);
  };
  const std::int64_t from = begin ? place(*begin) : (stride > 0 ? low : high);
  const std::int64_t to = end ? place(*end) : (stride > 0 ? high : low);
  const std::int64_t distance = stride > 0 ? to - from : from - to;
  if (distance <= 0) return {};
  const std::int64_t count = ceil_div(distance, stride > 0 ? stride : -stride);
  return {from, count == 1 ? 1 : stride, count};
}

AxisSlice slice_sized(std::int64_t length, std::int64_t begin, std::int64_t size) {
  const std::int64_t from = begin < 0 ? begin + length : begin;
  const std::int64_t count = size == -1 ? length - from : size;
  if (from < 0 || count < 0 || count > length - from) {
    fail("a slice of size {} from {} does not fit an axis of length {}", size, begin, length);
  }
  return {from, 1, count};
}

std::optional<Slice> resolve_slice(const Op& op) {
  const Value* x = op.find("x");
  if (x == nullptr || !x->type.is_static()) return std::nullopt;
  std::optional<Slice> slice = partial_slice(op);
  const auto is_open = [](const AxisSlice& axis) { return axis.begin == kUnknown; };
  if (slice && std::ranges::any_of(*slice, is_open)) return std::nullopt;
  return slice;
}

Shape sliced_shape(const Op& op) {
  const std::optional<Slice> slice = partial_slice(op);
  if (!slice) fail("'{}' is not a slice", op.kind);
  Shape shape;
  for (const AxisSlice& axis : *slice) {
    if (!axis.squeezed) shape.push_back(axis.count);
  }
  return shape;
}

Shape permutation(const Op& op) {
  const std::size_t rank = op.input("x").shape().size();
  Shape perm = op.integers("perm");
  if (perm.size() != rank) fail("'perm' has {} axes, but 'x' has {}", perm.size(), rank);
  std::vector<bool> seen(rank);
  for (std::int64_t& axis : perm) {
    axis = normalize_axis(axis, rank);
    if (seen[axis]) fail("'perm' names axis {} twice", axis);
    seen[axis] = true;
  }
  return perm;
}

Shape split_sizes(const Op& op) {
  const std::int64_t length = op.input("x").dim(op.integer("axis"));
  const bool has_count = op.find("num_splits") != nullptr;
  if (op.find("split_sizes") == nullptr) {
    if (!has_count) fail("either 'num_splits' or 'split_sizes' is needed");
    const std::int64_t count = integer_at_least(op, "num_splits", 1);
    check_limit(Limit::ops, count, "the results of a split");
    Shape even(count, divide_dim(length, count, "the axis to split"));
    return even;
  }
  Shape sizes = op.integers("split_sizes");
  if (has_count && op.integer("num_splits") != std::ssize(sizes)) {
    fail("'num_splits' is {}, but there are {} 'split_sizes'", op.integer("num_splits"),
         sizes.size());
  }
  if (sizes.empty() || std::ranges::min(sizes) < 0) {
    fail("'split_sizes' must hold lengths that are not negative");
  }
  const std::int64_t total = std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0});
  if (!dims_agree(total, length)) {
    fail("'split_sizes' add up to {}, but the axis has length {}", total, length);
  }
  return sizes;
}

std::optional<std::vector<PadAmount>> pad_amounts(const Op& op) {
  const std::optional<Shape> pad = known_integers(op, "pad");
  if (!pad) return std::nullopt;
  const std::size_t rank = op.input("x").shape().size();
  if (pad->size() % 2 != 0 || pad->size() > 2 * rank) {
    fail("'pad' must hold a pair for each of at most {} axes, but has {} elements", rank,
         pad->size());
  }
  std::vector<PadAmount> amounts(rank - pad->size() / 2);
  for (std::size_t i = 0; i < pad->size(); i += 2) {
    const PadAmount amount{(*pad)[i], (*pad)[i + 1]};
    if (amount.before < 0 || amount.after < 0) {
      fail("'pad' must not be negative, but holds {}", std::min(amount.before, amount.after));
    }
    amounts.push_back(amount);
  }
  return amounts;
}

}  // namespace milane::mil

#pragma once

// What the ops that move data select, with defaults, masks and negative numbers resolved. Type
// inference, kernels and passes all read them here, and so agree.

#include <cstdint>
#include <optional>
#include <vector>

#include "mil/ir.h"

namespace milane::mil {

/// The elements `begin + i * stride` of one axis, for `i` below `count`. All lie inside the axis.
struct AxisSlice {
  std::int64_t begin = 0;
  std::int64_t stride = 1;
  std::int64_t count = 0;
  bool squeezed = false;  ///< One element, and no axis in the result.

  bool operator==(const AxisSlice&) const = default;
};

/// One for each axis of `x`.
using Slice = std::vector<AxisSlice>;

/// Python's `[begin:end:stride]`, which clamps. A bound that is masked is left out.
AxisSlice slice_range(std::int64_t length, std::optional<std::int64_t> begin,
                      std::optional<std::int64_t> end, std::int64_t stride);
/// `size` elements from `begin`, or all the rest for -1. Throws if they leave the axis.
AxisSlice slice_sized(std::int64_t length, std::int64_t begin, std::int64_t size);

/// What `slice_by_index`, `slice_by_size`, `slice_update` or `crop` selects of its `x`. Nothing for
/// any other op, or if that is known only at run time.
std::optional<Slice> resolve_slice(const Op& op);
/// The shape that one of those ops selects, as far as it is known.
Shape sliced_shape(const Op& op);

/// The `perm` of a `transpose`, with no negative axis.
Shape permutation(const Op& op);

/// The length of each result of a `split` along its axis.
Shape split_sizes(const Op& op);

struct PadAmount {
  std::int64_t before = 0;
  std::int64_t after = 0;

  bool operator==(const PadAmount&) const = default;
};

/// What a `pad` adds to each axis of its `x`. Nothing if that is known only at run time.
std::optional<std::vector<PadAmount>> pad_amounts(const Op& op);

}  // namespace milane::mil

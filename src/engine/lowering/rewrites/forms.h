#pragma once

// What the rewrites are written in. On a weight, each of these gives a weight again, and keeps it
// compressed where its format allows.

#include <cstdint>
#include <string_view>

#include "mil/ir.h"
#include "mil/slicing.h"

namespace milane::engine {

inline Builder builder_of(Var x) { return Builder(x.draft()); }

/// The op of this kind that made `x`, or null.
const mil::Op* producer_of(Var x, std::string_view kind);

/// Whether each element of the result depends only on the same element of each operand, after
/// broadcasting; and whether a parameter of such an op is one of those operands.
bool is_elementwise(const mil::Op& op);
bool is_elementwise_operand(std::string_view parameter);

Var reshaped(Var x, const Shape& shape);
Var with_unit_axis(Var x, std::int64_t axis);
Var swap_axes(Var x, std::int64_t a, std::int64_t b);

/// `count` elements along one axis. From a `concat` along that axis, it takes the parts.
Var take(Var x, std::int64_t axis, std::int64_t begin, std::int64_t count);
Var take_every(Var x, std::int64_t axis, const mil::AxisSlice& range);
/// Keeps the axes that `slice` squeezes.
Var take_slice(Var x, const mil::Slice& slice);

/// `x` with `value` before and after it along one axis.
Var padded(Var x, std::int64_t axis, mil::PadAmount amount, double value = 0);

Var clipped(Var x, double low, double high);

}  // namespace milane::engine

#pragma once

// Interval arithmetic for each op.

#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "engine/rules/ranges.h"

namespace milane::engine {

/// What a value's type alone says of it.
Range range_of_type(DType dtype);

/// Whether the range of the op's results depends on those of its operands.
bool reads_ranges(const mil::Op& op);

/// The range of every result of `op`. `range` gives an operand's; a weight of more than
/// `largest_read` elements is not read.
Range transfer(const mil::Op& op, FunctionRef<Range(const mil::Value&)> range,
               std::int64_t largest_read);

/// Calls `visit` on consecutive runs of a numeric tensor's elements.
void for_each_run(const Tensor& tensor, FunctionRef<void(std::span<const float>)> visit);

}  // namespace milane::engine

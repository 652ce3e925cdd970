#pragma once

// Small questions about ops that the rules, the ranges and the cost model share.

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/function_ref.h"
#include "mil/ir.h"

namespace milane::engine {

/// Whether `word` is one of `words`, which stand between spaces.
bool is_listed(std::string_view word, std::string_view words);

/// The op that makes `value` if it is of one of these kinds, or null.
const mil::Op* made_by(const mil::Value& value, std::string_view kinds);

/// Ops that give their one tensor a new shape, and move nothing.
inline constexpr std::string_view kReshapes =
    "reshape reshape_like expand_dims squeeze flatten2d identity";
inline constexpr std::string_view kSlices = "slice_by_size slice_by_index crop split";
/// Ops that multiply and accumulate.
inline constexpr std::string_view kProducts = "matmul linear conv conv_transpose";
/// Elementwise functions that are not linear.
inline constexpr std::string_view kActivations =
    "relu relu6 leaky_relu prelu clamped_relu thresholded_relu threshold clip elu sigmoid "
    "sigmoid_hard tanh scaled_tanh gelu silu softplus softplus_parametric softsign erf exp exp2 "
    "log sqrt rsqrt inverse sin cos atan";

/// What `value` is a reshape, transpose or cast of, a few ops back at most; else itself.
const mil::Value& before_views(const mil::Value& value);

/// The value of a constant of one element.
std::optional<double> lone_number(const mil::Value& value);

/// A weight, or one that was only rearranged or given an offset, which a compiler folds.
bool is_fixed(const mil::Value& value);

/// The second factor of one of `kProducts`.
const mil::Value& second_factor(const mil::Op& op);
/// The products in each sum of one of `kProducts`, at most; `kUnknown` if that is not known.
std::int64_t terms_of_sum(const mil::Op& op);

/// Calls `visit` on the operands of a binary op in both orders, until it returns true.
bool either_order(const mil::Op& op, FunctionRef<bool(const mil::Value&, const mil::Value&)> visit);

/// Whether `value` is a slice that keeps only part of the last axis.
bool is_width_slice(const mil::Value& value);
/// Whether it is a slice that may start past the first element of the last axis.
bool has_width_offset(const mil::Value& value);

/// Whether a `concat` is along the last axis.
bool is_along_width(const mil::Op& op);

/// The number of elements as a real, which cannot overflow. An unknown axis counts as 1.
double elements_in(const Shape& shape);

}  // namespace milane::engine

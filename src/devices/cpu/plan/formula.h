#pragma once

// Elementwise ops in terms of the vector kernels' operations.

#include <optional>
#include <utility>

#include "devices/cpu/plan/constants.h"
#include "devices/cpu/plan/view.h"
#include "kernels/simd/expression.h"

namespace milane::devices::cpu {

/// The most terms that one op adds, its operands included.
inline constexpr int kTermsPerOp = 12;

/// Adds `op` to `expression` and returns its term, or nothing if it has no formula.
std::optional<int> add_formula(simd::Expression& expression, const mil::Op& op,
                               const Constants& constants,
                               FunctionRef<int(const mil::Value&)> term_of);

bool has_formula(const mil::Op& op, const Constants& constants);

/// The one operation that `op` applies to its `x`, if it is as simple as that.
std::optional<simd::Operation> unary_operation(const mil::Op& op);

/// The bounds of `relu`, `relu6` or `clip`.
std::optional<std::pair<float, float>> bounds_of(const mil::Op& op, const Constants& constants);

/// What `log`, `rsqrt` or `inverse` adds to its operand.
std::optional<float> epsilon_of(const mil::Op& op, const Constants& constants);

}  // namespace milane::devices::cpu

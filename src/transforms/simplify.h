#pragma once

#include "mil/ir.h"
#include "mil/rewrite.h"

namespace milane::transforms {

/// Removes what has no effect on any result's bits: dead code, repeats of an op, `identity`,
/// reshapes, transposes and casts that cancel, and the untaken side of a constant `cond`.
mil::FunctionPtr simplify(const mil::Function& function);
/// The same, but gives back a function in which it finds nothing to remove, at less cost.
mil::FunctionPtr simplify(mil::FunctionPtr function);

/// If `op` is a `cond` whose predicate has become a constant, replaces it by the side that is
/// taken, rewritten by `rule`.
bool inline_constant_cond(const mil::Op& op, mil::Rewriter& r, mil::RewriteRule rule);

/// Whether `op` only gives its `x` another static shape.
bool is_reshape(const mil::Op& op);

}  // namespace milane::transforms

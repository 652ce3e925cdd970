#pragma once

// The steps of `lower`, in its order. One that finds nothing to do gives back its argument.

#include <string>
#include <vector>

#include "engine/chip.h"
#include "engine/plan.h"
#include "mil/ir.h"
#include "mil/rewrite.h"

namespace milane::engine {

/// Each state becomes an input of its name and, if it is written, an output after the function's
/// own. `written` gains its place among the states.
mil::FunctionPtr states_as_ports(mil::FunctionPtr function, std::vector<std::size_t>& written);

/// Writes out the steps of short recurrences, and of loops whose count is a constant.
mil::FunctionPtr unroll(mil::FunctionPtr function);

/// Replaces reads of a list at constant indices by the tensors that were written there.
mil::FunctionPtr resolve_lists(mil::FunctionPtr function);

/// Moves arithmetic and weights to fp16. The ports keep their types, through casts.
mil::FunctionPtr to_half_precision(mil::FunctionPtr function);

/// Computes whatever reads only weights, which the engine cannot do: a program needs an input.
mil::FunctionPtr fold_weights(mil::FunctionPtr function);

/// Replaces forms that no rule forbids, but that nobody has reported to compile.
mil::FunctionPtr use_known_forms(mil::FunctionPtr function);

/// Applies the rewrite of each rule that fires, and of each that fires on the result.
mil::FunctionPtr mend(mil::FunctionPtr function, const Chip& chip);

/// Whether the chip runs the function as it is, and `mend` would leave it so.
bool is_legal(const mil::Function& function, const Chip& chip);

/// Fills the plan's segments and placement, and returns the tensor that each output is.
std::vector<std::string> partition(mil::FunctionPtr function, const Chip& chip, Plan& plan);

/// An engine segment with its projections as 1x1 `conv`, if the cost model finds that faster.
mil::FunctionPtr choose_layout(mil::FunctionPtr segment, const Chip& chip);

/// Like `mil::rewrite` for the ops that are `wanted` and in no nested block, since a block goes
/// to the CPU whole.
mil::FunctionPtr rewrite_where(mil::FunctionPtr function, FunctionRef<bool(const mil::Op&)> wanted,
                               mil::RewriteRule rule);

/// Whether `op` has no block, and all that it reads and makes are tensors of a known shape that
/// have elements.
bool is_plain(const mil::Op& op);
/// Whether it is plain, and computes on fp16 or bool values into such values.
bool is_half_precision(const mil::Op& op);
/// Whether it is a `constexpr_*` op.
inline bool is_decoder(const mil::Op& op) { return op.kind.starts_with("constexpr_"); }

}  // namespace milane::engine

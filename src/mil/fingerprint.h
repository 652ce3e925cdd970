#pragma once

#include "base/hash.h"
#include "mil/ir.h"

namespace milane::mil {

/// Adds all that decides what `function` computes and what its ports and ops are called: so its
/// weights, but not its source locations.
void add_fingerprint(Hasher& hasher, const Function& function);

}  // namespace milane::mil

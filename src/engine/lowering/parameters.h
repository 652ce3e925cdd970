#pragma once

#include "mil/ir.h"

namespace milane::engine {

/// The value of each parameter that `op` leaves to its default. Apple's compiler does not always
/// fill one in, and does not say which is missing.
Operands omitted_parameters(const mil::Op& op);

}  // namespace milane::engine

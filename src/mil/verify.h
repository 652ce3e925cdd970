#pragma once

#include <vector>

#include "mil/ir.h"

namespace milane::mil {

/// Every fault of the function as MIL, whatever the chip. None means that it is valid.
std::vector<Diagnostic> verify(const Function& function);
std::vector<Diagnostic> verify(const Module& module);

}  // namespace milane::mil

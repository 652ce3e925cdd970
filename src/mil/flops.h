#pragma once

#include "mil/ir.h"

namespace milane::mil {

/// The arithmetic of one evaluation of a verified op, less that of its blocks. A multiply-add
/// counts as two, any elementwise function as one an element, and moving, casting or decompressing
/// data as nothing. An unknown axis counts as 1, and an op with an unranked operand as nothing.
double flops(const Op& op);

/// Of all ops, counting each nested block once.
double flops(const Function& function);

}  // namespace milane::mil

#pragma once

#include "mil/ir.h"

namespace milane::transforms {

/// The same function in opset ios18. Compressed weights keep their storage.
mil::FunctionPtr upgrade(const mil::Function& function);

}  // namespace milane::transforms

#pragma once

#include "mil/definition.h"

namespace milane::mil {

// One function a file, each listed in families.cpp.

}  // namespace milane::mil

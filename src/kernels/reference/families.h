#pragma once

#include "kernels/reference.h"

namespace milane::kernels {

// One function a file, each called in families.cpp.

}  // namespace milane::kernels

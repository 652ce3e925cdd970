#pragma once

#include <string_view>

#include "milane/export.h"

namespace milane {

/// "major.minor.patch".
MILANE_API std::string_view version();

}  // namespace milane

#include "milane/version.h"

namespace milane {

std::string_view version() { return MILANE_VERSION; }

}  // namespace milane

#pragma once

#include "base/json.h"

namespace milane::apple {

/// What each method of `_ANEDeviceInfo` returns; null for one that is absent or has changed.
Json device_info_facts();

/// The `DeviceProperties` of each engine in IOKit's registry, as an array.
Json registry_facts();

}  // namespace milane::apple

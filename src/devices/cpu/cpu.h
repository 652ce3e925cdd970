#pragma once

#include <memory>

#include "runtime/device.h"

namespace milane::devices {

std::shared_ptr<runtime::Device> make_cpu_device();

}  // namespace milane::devices

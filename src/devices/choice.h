#pragma once

#include <string>

namespace milane::devices {

/// The device that an fp16 program would get. It loads a tiny one, so that "auto" is settled, and
/// a bad device fails, before any download.
std::string chosen_device(const std::string& name);

}  // namespace milane::devices

#pragma once

#include "base/file.h"
#include "milane/port.h"

namespace milane::formats {

/// Whether the bytes begin as a PNG or JPEG does.
bool is_image(Bytes bytes);

/// A PNG or JPEG as fp32 [1, channels, height, width], from 0 to 255, without its alpha.
Tensor parse_image(Bytes bytes, ColorLayout layout);

}  // namespace milane::formats

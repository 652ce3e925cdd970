#pragma once

#include <cstddef>

#include "milane/apple.h"

namespace milane::apple {

/// Where Metal says that the buffer's bytes are: `[buffer contents]`.
std::byte* contents_of(const MetalBuffer& buffer);

}  // namespace milane::apple

#pragma once

#include "milane/tensor.h"

namespace milane {

/// Whether the tensor lies in a file that `map_file` mapped, and so cannot be written to.
bool is_mapped(const Tensor& tensor);

}  // namespace milane

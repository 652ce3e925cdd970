#pragma once

// Options that several commands take.

#include "cli/command.h"
#include "milane/tensor.h"

namespace milane::cli {

Option model_option();
Option function_option();
Option shape_option();

/// What `--shape NAME=1x3x224x224` gives.
NamedShapes shapes_of(const Arguments& arguments);

}  // namespace milane::cli

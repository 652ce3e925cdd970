#pragma once

#include <string>

#include "base/function_ref.h"
#include "milane/train.h"

namespace milane::training {

/// All of `train` but its page. `on_save` is told of the run so far after each checkpoint.
TrainResult run(const std::string& model, const TrainOptions& options,
                FunctionRef<void(const TrainResult&)> on_save);

}  // namespace milane::training

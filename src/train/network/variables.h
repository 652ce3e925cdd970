#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "nn/models/parameters.h"

namespace milane::training {

/// The weights on the host, under their names in a checkpoint.
struct Variables {
  NamedTensors trained;    ///< fp32.
  NamedTensors gradients;  ///< One for each of `trained`.
  NamedTensors frozen;     ///< As stored.

  const Tensor& value(const std::string& name) const;
};

/// Every parameter; or, for a LoRA rank above 0, the two factors of each matrix in the layers.
std::vector<nn::Parameter> trained_parameters(const nn::Config& config, std::int64_t lora);

/// From `start`; or, if it has no tensors, from `seed`.
Variables make_variables(const nn::Checkpoint& start, std::int64_t lora, std::int64_t seed,
                         ThreadPool& pool);

}  // namespace milane::training

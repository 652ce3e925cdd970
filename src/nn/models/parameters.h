#pragma once

// A model is: rows of `token_embedding`, plus rows of `position_embedding` if it has one; then
// `Family::layer` for each layer; `Family::final_norm`; and a product with `classifier`.

#include <filesystem>
#include <optional>
#include <vector>

#include "base/random.h"
#include "nn/models/config.h"
#include "nn/models/weights.h"

namespace milane::nn {

Parameter token_embedding(const Config& config);
std::optional<Parameter> position_embedding(const Config& config);
/// [vocabulary, width]. In a tied model it is the token embedding.
Parameter classifier(const Config& config);

/// Each parameter once, in the order of use. Every layer lists its own in the same order.
std::vector<Parameter> parameters(const Config& config);

/// In fp32, from the distribution that transformers starts it with.
Tensor initial_value(const Parameter& parameter, Random& random);

/// A model's config, and a tensor of the right shape for each of its `parameters`.
struct Checkpoint {
  Config config;
  NamedTensors tensors;  ///< In fp32, fp16 or bf16, as stored. They may lie in a mapped file.
};

/// Reads `config.json` and the weights. Throws for a tensor that is missing or misshapen.
Checkpoint load_checkpoint(const std::filesystem::path& folder);

}  // namespace milane::nn

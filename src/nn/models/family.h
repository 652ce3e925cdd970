#pragma once

// A family is one row of `Family`, defined in a file of its own and listed in config.cpp.

#include <optional>
#include <string_view>

#include "nn/fields.h"
#include "nn/models/blocks.h"

namespace milane::nn {

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  /// What the names of all parameters but the classifier start with. A file may leave it out.
  std::string_view prefix;
  std::string_view token_embedding;
  std::string_view position_embedding;  ///< Empty for rotary positions.

  void (*read)(const Field& json, Config& config);
  // These map [batch, length, width] to the same.
  Var (*layer)(Blocks& blocks, Var x, std::int64_t index);
  Var (*final_norm)(Blocks& blocks, Var x);
};

extern const Family kLlama;
extern const Family kQwen2;
extern const Family kQwen3;
extern const Family kGpt2;

// For `Family::read`.
std::int64_t read_size(const Field& field, std::optional<std::int64_t> fallback = {});
std::int64_t read_layer_count(const Field& field);
Activation read_activation(const Field& field, std::string_view fallback);
/// An id, a list of them, or nothing.
std::vector<std::int32_t> read_token_ids(const Field& field);

// For the families that vary Llama.
void read_llama_sizes(const Field& json, Config& config);
Var llama_layer(Blocks& blocks, Var x, std::int64_t index);
Var llama_final_norm(Blocks& blocks, Var x);

}  // namespace milane::nn

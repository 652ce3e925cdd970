// Qwen2 and 2.5 are Llama with biased queries, keys and values. Qwen3 normalises its heads instead.

#include "nn/models/family.h"

namespace milane::nn {
namespace {

void read_qwen_sizes(const Field& json, Config& config) {
  read_llama_sizes(json, config);
  config.positions = read_size(json["max_position_embeddings"], 32768);
  for (const Field& type : json["layer_types"].list()) type.allow_only("full_attention");
  // Without that list, the layers from `max_window_layers` on have the window.
  if (!json["layer_types"] && json["max_window_layers"].integer(0, INT32_MAX, 28) < config.layers)
    json["use_sliding_window"].allow_only(false);
}

void read_qwen2(const Field& json, Config& config) {
  read_qwen_sizes(json, config);
  config.qkv_bias = true;
}

void read_qwen3(const Field& json, Config& config) {
  config.head_width = 128;
  read_qwen_sizes(json, config);
  config.qkv_bias = config.output_bias = json["attention_bias"].flag(false);
  config.head_norms = true;
}

}  // namespace

const Family kQwen2{.model_type = "qwen2",
                    .architecture = "Qwen2ForCausalLM",
                    .prefix = "model.",
                    .token_embedding = "model.embed_tokens.weight",
                    .read = read_qwen2,
                    .layer = llama_layer,
                    .final_norm = llama_final_norm};

const Family kQwen3{.model_type = "qwen3",
                    .architecture = "Qwen3ForCausalLM",
                    .prefix = "model.",
                    .token_embedding = "model.embed_tokens.weight",
                    .read = read_qwen3,
                    .layer = llama_layer,
                    .final_norm = llama_final_norm};

}  // namespace milane::nn

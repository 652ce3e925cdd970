// Llama 1 to 3, SmolLM and TinyLlama.

#include "base/fail.h"
#include "nn/models/family.h"
#include "nn/models/rotary.h"

namespace milane::nn {
namespace {

void read_llama(const Field& json, Config& config) {
  read_llama_sizes(json, config);
  config.qkv_bias = config.output_bias = json["attention_bias"].flag(false);
  config.mlp_bias = json["mlp_bias"].flag(false);
}

Var llama_attention(Blocks& blocks, Var x, const std::string& name, std::int64_t index) {
  const Config& config = blocks.config;
  const auto heads = [&](const char* part, std::int64_t count) {
    return blocks.split_heads(
        blocks.project(x, {name + part, count * config.head_width, config.qkv_bias}));
  };
  Var queries = heads(".q_proj", config.heads);
  Var keys = heads(".k_proj", config.kv_heads);
  const Var values = heads(".v_proj", config.kv_heads);
  if (config.head_norms) {
    queries = blocks.rms_norm(queries, name + ".q_norm");
    keys = blocks.rms_norm(keys, name + ".k_norm");
  }
  queries = blocks.rotate(queries);
  const Var attended = blocks.attend(index, queries, {blocks.rotate(keys), values});
  return blocks.project_out(attended, {name + ".o_proj", config.width, config.output_bias});
}

Var llama_mlp(Blocks& blocks, Var x, const std::string& name) {
  const Config& config = blocks.config;
  const Var gate =
      blocks.activate(blocks.project(x, {name + ".gate_proj", config.mlp_width, config.mlp_bias}));
  const Var up = blocks.project(x, {name + ".up_proj", config.mlp_width, config.mlp_bias});
  return blocks.project_out(gate * up, {name + ".down_proj", config.width, config.mlp_bias});
}

}  // namespace

void read_llama_sizes(const Field& json, Config& config) {
  config.positions = read_size(json["max_position_embeddings"], 2048);
  config.layers = read_layer_count(json["num_hidden_layers"]);
  config.width = read_size(json["hidden_size"]);
  config.mlp_width = read_size(json["intermediate_size"]);
  config.heads = read_size(json["num_attention_heads"]);
  config.kv_heads = read_size(json["num_key_value_heads"], config.heads);
  if (config.heads % config.kv_heads != 0)
    json["num_key_value_heads"].reject("does not divide \"num_attention_heads\"");
  // A family may have set a default of its own.
  if (config.head_width == 0) config.head_width = config.width / config.heads;
  config.head_width = read_size(json["head_dim"], config.head_width);
  if (config.head_width == 0) json["num_attention_heads"].reject("is above \"hidden_size\"");
  config.norm_epsilon = json["rms_norm_eps"].real(1e-6);
  config.activation = read_activation(json["hidden_act"], "silu");
  config.tied = json["tie_word_embeddings"].flag(false);
  config.rotary = read_rotary(json, config.head_width, config.positions);
}

Var llama_layer(Blocks& blocks, Var x, std::int64_t index) {
  const std::string name = fmt::format("model.layers.{}.", index);
  x = x + llama_attention(blocks, blocks.rms_norm(x, name + "input_layernorm"), name + "self_attn",
                          index);
  return x + llama_mlp(blocks, blocks.rms_norm(x, name + "post_attention_layernorm"), name + "mlp");
}

Var llama_final_norm(Blocks& blocks, Var x) { return blocks.rms_norm(x, "model.norm"); }

const Family kLlama{.model_type = "llama",
                    .architecture = "LlamaForCausalLM",
                    .prefix = "model.",
                    .token_embedding = "model.embed_tokens.weight",
                    .read = read_llama,
                    .layer = llama_layer,
                    .final_norm = llama_final_norm};

}  // namespace milane::nn

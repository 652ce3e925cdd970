// GPT-2 and DistilGPT2.

#include <cmath>

#include "base/fail.h"
#include "nn/models/family.h"

namespace milane::nn {
namespace {

void read_gpt2(const Field& json, Config& config) {
  json["scale_attn_weights"].allow_only(true);
  json["scale_attn_by_inverse_layer_idx"].allow_only(false);
  json["add_cross_attention"].allow_only(false);
  config.positions = read_size(json["n_positions"], 1024);
  config.layers = read_layer_count(json["n_layer"]);
  config.width = read_size(json["n_embd"]);
  config.mlp_width = read_size(json["n_inner"], 4 * config.width);
  config.heads = config.kv_heads = read_size(json["n_head"]);
  if (config.width % config.heads != 0) json["n_head"].reject("does not divide \"n_embd\"");
  config.head_width = config.width / config.heads;
  config.norm_epsilon = json["layer_norm_epsilon"].real(1e-5);
  config.activation = read_activation(json["activation_function"], "gelu_new");
  config.tied = json["tie_word_embeddings"].flag(true);
}

Var gpt2_layer(Blocks& blocks, Var x, std::int64_t index) {
  const Config& config = blocks.config;
  const std::string name = fmt::format("transformer.h.{}.", index);
  const auto inward = [&](const char* part, std::int64_t outputs) {
    return Projection{name + part, outputs, true, Parameter::Role::transposed};
  };
  const auto outward = [&](const char* part) {
    // These start smaller, so that the sum over all layers keeps its size.
    return Projection{name + part, config.width, true, Parameter::Role::transposed,
                      1 / std::sqrt(2.0 * static_cast<double>(config.layers))};
  };

  const Var heads = blocks.split_heads(
      blocks.project(blocks.layer_norm(x, name + "ln_1"), inward("attn.c_attn", 3 * config.width)));
  const auto third = [&](int i) {
    return blocks.b.slice(heads, 1, i * config.heads, config.heads);
  };
  const Var queries = third(0);
  x = x + blocks.project_out(blocks.attend(index, queries, {third(1), third(2)}),
                             outward("attn.c_proj"));

  const Var hidden =
      blocks.project(blocks.layer_norm(x, name + "ln_2"), inward("mlp.c_fc", config.mlp_width));
  return x + blocks.project_out(blocks.activate(hidden), outward("mlp.c_proj"));
}

Var gpt2_final_norm(Blocks& blocks, Var x) { return blocks.layer_norm(x, "transformer.ln_f"); }

}  // namespace

const Family kGpt2{.model_type = "gpt2",
                   .architecture = "GPT2LMHeadModel",
                   .prefix = "transformer.",
                   .token_embedding = "transformer.wte.weight",
                   .position_embedding = "transformer.wpe.weight",
                   .read = read_gpt2,
                   .layer = gpt2_layer,
                   .final_norm = gpt2_final_norm};

}  // namespace milane::nn

#include <array>
#include <cmath>

#include "base/file.h"
#include "formats/safetensors.h"
#include "milane/generate.h"
#include "nn/models/family.h"
#include "nn/models/parameters.h"
#include "support/checkpoint.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

std::string config_error(std::string_view family, std::string_view changes) {
  return error_of([&] { nn::parse_config(tiny_config(family, changes), "config.json"); });
}

std::int64_t parameter_count(std::string_view family, std::string_view changes) {
  std::int64_t count = 0;
  for (const auto& parameter : nn::parameters(nn::parse_config(tiny_config(family, changes), "c")))
    count += element_count(parameter.shape);
  return count;
}

TEST(Families, HaveThePublishedParameterCounts) {
  EXPECT_EQ(parameter_count("gpt2", R"({"n_embd": 768, "n_head": 12, "n_layer": 12,
      "n_positions": 1024, "vocab_size": 50257})"),
            124'439'808);
  EXPECT_EQ(parameter_count("llama", R"({"hidden_size": 576, "intermediate_size": 1536,
      "num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": null,
      "vocab_size": 49152, "tie_word_embeddings": true})"),
            134'515'008);
}

TEST(Config, NamesWhatItDoesNotImplement) {
  EXPECT_THAT(config_error("mamba", "{}"), HasSubstr("unknown architecture"));
  EXPECT_THAT(config_error("llama", R"({"architectures": ["LlamaForSequenceClassification"]})"),
              HasSubstr("LlamaForSequenceClassification"));
  for (const auto& [family, field, value] : std::vector<std::array<std::string, 3>>{
           {"llama", "rope_scaling", R"({"rope_type": "yarn"})"},
           {"llama", "rope_parameters", R"({"partial_rotary_factor": 0.5})"},
           {"llama", "hidden_act", R"("mish")"},
           {"llama", "quantization_config", "{}"},
           {"llama", "num_key_value_heads", "3"},
           {"llama", "hidden_size", "-4"},
           {"llama", "vocab_size", "null"},
           {"llama", "num_hidden_layers", R"("3")"},
           {"qwen3", "layer_types", R"(["sliding_attention"])"},
           {"qwen2", "use_sliding_window", R"(true, "max_window_layers": 1)"},
           {"gpt2", "scale_attn_by_inverse_layer_idx", "true"}})
    EXPECT_THAT(config_error(family, "{\"" + field + "\": " + value + "}"), HasSubstr(field));
}

TEST(Checkpoint, NamesAMissingOrMisshapenTensor) {
  const TemporaryFolder folder;
  write_checkpoint(folder.path(), tiny_config("llama"));
  const auto error = [&](std::string_view changes) {
    write_file(folder / "config.json", tiny_config("llama", changes));
    return error_of([&] { nn::load_checkpoint(folder.path()); });
  };
  EXPECT_THAT(error(R"({"mlp_bias": true})"),
              HasSubstr("'model.layers.0.mlp.gate_proj.bias' is missing"));
  EXPECT_THAT(error(R"({"intermediate_size": 68})"),
              HasSubstr("has the shape [67, 40], but config.json implies [68, 40]"));
}

TEST(Blocks, NormsHoldAcrossTheRangeOfHalf) {
  const nn::Config config = nn::parse_config(tiny_config("llama"), "c");
  for (const bool centred : {false, true}) {
    Builder b;
    nn::InputWeights weights;
    nn::Blocks blocks{b, config, weights};
    const Var x = b.input("x", DType::fp16, {3, 4});
    const Model model(
        b.build({{"y", centred ? blocks.layer_norm(x, "n") : blocks.rms_norm(x, "n")}}),
        {.device = "sim:m1", .strict = true});
    NamedTensors inputs{
        {"x", halves({3, 4}, {6e4, -6e4, 0, 0, 1e-3, -1e-3, 1e-3, -1e-3, 0, 0, 0, 0})},
        {"n_weight", Tensor::full(DType::fp16, {4}, 1)}};
    if (centred) inputs["n_bias"] = Tensor(DType::fp16, {4});
    const float root = std::sqrt(2.0F);  // The second row's mean square equals epsilon.
    EXPECT_TRUE(is_close(
        model.predict(inputs).at("y"),
        floats({3, 4}, {root, -root, 0, 0, 1 / root, -1 / root, 1 / root, -1 / root, 0, 0, 0, 0}),
        2e-3));
  }
}

/// The form that training uses: a batch, weights as inputs, and no cache.
TEST(Families, GiveTheSameLogitsWithInputWeightsAndABatch) {
  const TemporaryFolder folder;
  write_checkpoint(folder.path(), tiny_config("qwen3"));
  const nn::Checkpoint checkpoint = nn::load_checkpoint(folder.path());
  const nn::Config& config = checkpoint.config;

  Builder b;
  nn::InputWeights weights;
  nn::Blocks blocks{b, config, weights, nn::causal_sequence(b, config, DType::fp32, 3)};
  Var x = b.op("gather", {{"x", weights.get(b, nn::token_embedding(config), DType::fp32)},
                          {"indices", ints({2, 3}, {9, 8, 7, 1, 2, 3})}});
  for (std::int64_t i = 0; i < config.layers; ++i) x = config.family->layer(blocks, x, i);
  const Var logits =
      weights.project(b, config.family->final_norm(blocks, x), nn::classifier(config));
  const Model model(b.build({{"y", b.reshape(b.slice(logits, 0, 1, 1), {3, 131})}}),
                    {.device = "cpu"});

  NamedTensors inputs;
  for (const nn::Parameter& parameter : weights.declared())
    inputs[nn::InputWeights::port_name(parameter)] = checkpoint.tensors.at(parameter.name);
  EXPECT_TRUE(is_close(
      model.predict(inputs).at("y"),
      LanguageModel(folder.path(), {.device = "cpu", .context = 4}).logits(TokenIds{1, 2, 3}),
      1e-5));
}

}  // namespace
}  // namespace milane::testing

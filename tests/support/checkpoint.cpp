#include "support/checkpoint.h"

#include "base/file.h"
#include "base/json.h"
#include "formats/safetensors.h"
#include "nn/models/parameters.h"

namespace milane::testing {

std::string tiny_config(std::string_view family, std::string_view changes) {
  Json config = parse_json(
      family == "gpt2" ? R"({"n_embd": 36, "n_head": 3, "n_layer": 3, "n_positions": 200})"
                       : R"({"hidden_size": 40, "intermediate_size": 67, "num_hidden_layers": 3,
                             "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 6,
                             "max_position_embeddings": 200})",
      "config");
  config.update({{"model_type", family}, {"vocab_size", 131}, {"initializer_range", 0.15}});
  config.update(parse_json(changes, "changes"));
  return dump(config);
}

void write_checkpoint(const fs::path& folder, const std::string& config) {
  Random random(7);
  NamedTensors tensors;
  for (const nn::Parameter& parameter : nn::parameters(nn::parse_config(config, "config"))) {
    // Gains and biases vary too, so that none could be dropped unseen.
    tensors[parameter.name] = parameter.shape.size() == 1
                                  ? random.uniform(DType::fp32, parameter.shape, 0.5, 1.25)
                                  : nn::initial_value(parameter, random);
  }
  formats::write_safetensors(folder / "model.safetensors", tensors);
  write_file(folder / "config.json", config);

  Json tokenizer = parse_json(R"({"model": {"merges": []}, "decoder": {"type": "Fuse"},
      "added_tokens": [{"id": 128, "content": "<s>", "special": true},
                       {"id": 129, "content": "</s>", "special": true}]})",
                              "tokenizer");
  for (int code = 0; code < 128; ++code)
    tokenizer["model"]["vocab"][std::string(1, static_cast<char>(code))] = code;
  write_file(folder / "tokenizer.json", dump(tokenizer));
  write_file(folder / "tokenizer_config.json", R"({"bos_token": "<s>", "chat_template":
      "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "})");
}

}  // namespace milane::testing

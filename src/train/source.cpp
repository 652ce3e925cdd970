#include "train/source.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "nn/hub/hub.h"
#include "nn/models/family.h"

namespace milane::training {
namespace {

/// The TinyStories models of llama2.c.
struct Preset {
  std::string_view name;
  int width, mlp_width, layers, heads, positions;
};
constexpr std::array kPresets{Preset{"stories15m", 288, 768, 6, 6, 256},
                              Preset{"stories110m", 768, 2048, 12, 12, 1024}};

nn::Config preset_config(const Preset& preset) {
  const Json json{{"model_type", "llama"},
                  {"vocab_size", 32000},
                  {"hidden_size", preset.width},
                  {"intermediate_size", preset.mlp_width},
                  {"num_hidden_layers", preset.layers},
                  {"num_attention_heads", preset.heads},
                  {"max_position_embeddings", preset.positions},
                  {"rms_norm_eps", 1e-5},
                  {"tie_word_embeddings", true},
                  {"bos_token_id", 1},
                  {"eos_token_id", 2}};
  return nn::parse_config(dump(json), preset.name);
}

fs::path folder_of(const std::string& model, bool with_weights) {
  return nn::find_model(model, nn::HubOptions::from_environment(), with_weights);
}

fs::path tokenizer_in(const fs::path& folder) {
  const fs::path path = resolve_inside(folder, "tokenizer.json");
  return fs::exists(path) ? folder / "tokenizer.json" : fs::path();
}

fs::path chosen_tokenizer(const std::string& given) {
  if (fs::is_regular_file(given)) return given;
  if (extension_of(given) == ".json") fail("cannot read '{}': there is no such file", given);
  fs::path path = tokenizer_in(folder_of(given, false));
  if (path.empty()) fail("{} has no tokenizer.json", given);
  return path;
}

/// A config may have -1, or its family's default in a smaller vocabulary. A preset has Llama 2's,
/// which another tokenizer may use for a letter. Then the tokenizer's own is taken.
void settle_end_tokens(Source& source, bool is_preset) {
  nn::Config& config = source.checkpoint.config;
  const auto is_outside = [&](std::int32_t id) { return id < 0 || id >= config.vocabulary; };
  std::erase_if(config.end_tokens, is_outside);
  if (source.tokenizer.empty() || (!is_preset && !config.end_tokens.empty())) return;
  const nn::Prompter prompter = source.load_tokenizer();
  if (const auto own = prompter.end_of_turn(); own && !is_outside(*own))
    config.end_tokens = {*own};
  else if (!prompter.tokenizer().decode(config.end_tokens).empty())
    config.end_tokens.clear();
}

}  // namespace

nn::Prompter Source::load_tokenizer() const {
  if (tokenizer.empty())
    fail("{} has no tokenizer.json; give text a --tokenizer, or use a .bin of tokens", name);
  return nn::Prompter(fs::absolute(tokenizer).parent_path(), nn::Tokenizer::load(tokenizer));
}

std::string Source::fingerprint(const TrainOptions& options) const {
  const nn::Config& config = checkpoint.config;
  Hasher hasher;
  // Rotary frequencies come from `pow`, whose last bit may differ between machines.
  hasher.add(fmt::format("{} {} {} {} {:.3g}", config.family->model_type, config.heads,
                         config.norm_epsilon, static_cast<int>(config.activation),
                         config.rotary.empty() ? 0 : config.rotary.back()));
  for (const nn::Parameter& parameter : nn::parameters(config))
    hasher.add(parameter.name).add(to_string(parameter.shape));
  for (const auto& [parameter, tensor] : checkpoint.tensors) {
    hasher.add(tensor);
    release_pages(tensor);
  }
  if (options.lora > 0 && checkpoint.tensors.empty()) hasher.add(options.seed);
  return hasher.hex();
}

Source open_source(const std::string& model, const TrainOptions& options, bool with_weights) {
  const bool is_path = fs::exists(model);
  Source source{is_path ? fs::weakly_canonical(fs::absolute(model)).string() : model};
  // The output of an earlier run may well be a folder with a preset's name.
  const auto preset = std::ranges::find(kPresets, lowercase(model), &Preset::name);
  if (preset != kPresets.end()) {
    source = {model, {preset_config(*preset)}};
  } else if (extension_of(model) == ".json" && !model.ends_with(".index.json")) {
    source.checkpoint.config = nn::parse_config(read_text(model), model);
    source.tokenizer = tokenizer_in(fs::absolute(model).parent_path());
  } else {
    const fs::path folder = folder_of(model, with_weights);
    const fs::path config = resolve_inside(folder, "config.json");
    source.checkpoint = with_weights
                            ? nn::load_checkpoint(folder)
                            : nn::Checkpoint{nn::parse_config(read_text(config), config.string())};
    source.tokenizer = tokenizer_in(folder);
  }
  if (with_weights && !options.tokenizer.empty())
    source.tokenizer = chosen_tokenizer(options.tokenizer);
  if (with_weights) settle_end_tokens(source, preset != kPresets.end());
  return source;
}

Design design_for(const nn::Config& config, const TrainOptions& options, bool on_engine) {
  constexpr std::int64_t kUsualSeq = 256;
  if (config.rotary.empty() && options.seq > config.positions)
    fail("--seq is {}, but the model has only {} positions", options.seq, config.positions);
  return {.config = config,
          .batch = options.batch,
          .seq = options.seq > 0 ? options.seq : std::min(kUsualSeq, config.positions),
          .lora = options.lora,
          .on_engine = on_engine,
          .weight_gradients_on_cpu = on_engine && options.weight_gradients == "cpu"};
}

}  // namespace milane::training

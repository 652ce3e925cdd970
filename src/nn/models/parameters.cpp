#include "nn/models/parameters.h"

#include "base/fail.h"
#include "base/file.h"
#include "formats/safetensors.h"
#include "nn/models/adapter.h"
#include "nn/models/family.h"

namespace milane::nn {
namespace {

/// What a layer, or the final norm for -1, asks for when it is built. So the list of parameters
/// cannot disagree with the definition.
std::vector<Parameter> parameters_of_part(const Config& config, std::int64_t layer) {
  Builder b;
  InputWeights weights;
  Blocks blocks{b, config, weights, causal_sequence(b, config, DType::fp32, 1)};
  const Var x = b.input("x", DType::fp32, {1, 1, config.width});
  if (layer < 0)
    config.family->final_norm(blocks, x);
  else
    config.family->layer(blocks, x, layer);
  return weights.declared();
}

constexpr const char* kClassifierName = "lm_head.weight";

NamedTensors::const_iterator find_stored(const NamedTensors& stored, const std::string& name,
                                         const Family& family) {
  const auto found = stored.find(name);
  if (found != stored.end() || !name.starts_with(family.prefix)) return found;
  return stored.find(name.substr(family.prefix.size()));
}

/// As in transformers, a tied table may be stored under either name, and two that differ stay two.
void settle_tie(Config& config, NamedTensors& stored) {
  const auto head = stored.find(kClassifierName);
  if (!config.tied || head == stored.end()) return;
  const std::string name(config.family->token_embedding);
  const auto table = find_stored(stored, name, *config.family);
  if (table == stored.end()) {
    stored.emplace(name, head->second);
    return;
  }
  config.tied = table->second == head->second;
  release_pages(table->second);
  release_pages(head->second);
}

Tensor stored_tensor(const NamedTensors& stored, const Parameter& parameter, const Family& family,
                     const fs::path& folder) {
  const auto found = find_stored(stored, parameter.name, family);
  if (found == stored.end())
    fail("{}: the tensor '{}' is missing", folder.string(), parameter.name);

  const Tensor& tensor = found->second;
  if (tensor.shape() != parameter.shape)
    fail("{}: the tensor '{}' has the shape {}, but config.json implies {}", folder.string(),
         found->first, to_string(tensor.shape()), to_string(parameter.shape));
  if (tensor.dtype() != DType::fp32 && tensor.dtype() != DType::fp16 &&
      tensor.dtype() != DType::bf16)
    fail("{}: the tensor '{}' is {}; it must be fp32, fp16 or bf16", folder.string(), found->first,
         name_of(tensor.dtype()));
  return tensor;
}

}  // namespace

Parameter token_embedding(const Config& config) {
  return {std::string(config.family->token_embedding),
          {config.vocabulary, config.width},
          Parameter::Role::table,
          config.init_deviation};
}

std::optional<Parameter> position_embedding(const Config& config) {
  if (config.family->position_embedding.empty()) return std::nullopt;
  return Parameter{std::string(config.family->position_embedding),
                   {config.positions, config.width},
                   Parameter::Role::table,
                   config.init_deviation};
}

Parameter classifier(const Config& config) {
  if (config.tied) return token_embedding(config);
  return {kClassifierName,
          {config.vocabulary, config.width},
          Parameter::Role::matrix,
          config.init_deviation};
}

std::vector<Parameter> parameters(const Config& config) {
  std::vector<Parameter> all{token_embedding(config)};
  if (const auto positions = position_embedding(config)) all.push_back(*positions);
  const auto add_part = [&](std::int64_t layer) {
    for (Parameter& parameter : parameters_of_part(config, layer)) {
      parameter.layer = layer;
      all.push_back(std::move(parameter));
    }
  };
  for (std::int64_t layer = 0; layer < config.layers; ++layer) add_part(layer);
  add_part(-1);
  if (!config.tied) all.push_back(classifier(config));
  return all;
}

Tensor initial_value(const Parameter& parameter, Random& random) {
  if (parameter.role == Parameter::Role::gain) return Tensor::full(DType::fp32, parameter.shape, 1);
  if (parameter.role == Parameter::Role::bias) return {DType::fp32, parameter.shape};
  return random.normal(DType::fp32, parameter.shape, parameter.deviation);
}

Checkpoint load_checkpoint(const fs::path& folder) {
  const fs::path path = resolve_inside(folder, "config.json");
  Checkpoint checkpoint{parse_config(read_text(path), (folder / "config.json").string()), {}};
  NamedTensors stored = formats::read_safetensors_folder(folder);
  settle_tie(checkpoint.config, stored);
  for (const Parameter& parameter : parameters(checkpoint.config))
    checkpoint.tensors[parameter.name] =
        stored_tensor(stored, parameter, *checkpoint.config.family, folder);
  merge_adapter(folder, checkpoint);
  return checkpoint;
}

}  // namespace milane::nn

#include "nn/models/config.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/fail.h"
#include "base/text.h"
#include "nn/models/family.h"

namespace milane::nn {
namespace {

constexpr std::array kFamilies{&kLlama, &kQwen2, &kQwen3, &kGpt2};

const Family& family_of(const Field& json) {
  const std::vector<Field> architectures = json["architectures"].list();
  const std::string architecture = architectures.empty() ? "" : architectures[0].text();
  const std::string type = json["model_type"].text("");
  if (type.empty() && architecture.empty()) json["model_type"].reject("is missing");

  std::vector<std::string> known;
  for (const Family* family : kFamilies) {
    known.emplace_back(family->architecture);
    if (type.empty() ? architecture != family->architecture : type != family->model_type) continue;
    // A bare "LlamaModel" has the same layers; one with another head does not predict tokens.
    if (architecture == family->architecture || architecture.find("For") == std::string::npos)
      return *family;
  }
  json.reject(fmt::format("describes an unknown architecture, '{}' of type '{}'; milane has {}",
                          architecture, type, join(known, ", ")));
}

}  // namespace

std::int64_t read_size(const Field& field, std::optional<std::int64_t> fallback) {
  return field.integer(1, 1 << 24, fallback);
}

std::int64_t read_layer_count(const Field& field) { return field.integer(1, 1024); }

Activation read_activation(const Field& field, std::string_view fallback) {
  const std::string name = field.text(fallback);
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast")
    return Activation::gelu_tanh;
  if (name == "relu") return Activation::relu;
  field.unsupported();
}

std::vector<std::int32_t> read_token_ids(const Field& field) {
  std::vector<std::int32_t> ids;
  for (const Field& id : field.json().is_number() ? std::vector{field} : field.list())
    ids.push_back(static_cast<std::int32_t>(id.integer(-1, INT32_MAX)));
  return ids;
}

Config parse_config(std::string_view text, std::string_view what) {
  const LargeJson document = parse_large_json(text, what);
  const Field json(document, std::string(what));
  Config config{.family = &family_of(json), .source = std::string(text)};
  json["quantization_config"].allow_only(nullptr);
  json["is_causal"].allow_only(true);
  config.vocabulary = read_size(json["vocab_size"]);
  config.init_deviation = json["initializer_range"].real(0.02);
  config.end_tokens = read_token_ids(json["eos_token_id"]);
  config.family->read(json, config);
  return config;
}

}  // namespace milane::nn

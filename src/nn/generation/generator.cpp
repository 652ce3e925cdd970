#include "nn/generation/generator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "base/fail.h"
#include "base/file.h"
#include "devices/choice.h"
#include "formats/numpy.h"
#include "nn/hub/hub.h"
#include "nn/models/family.h"

namespace milane::nn {
namespace {

constexpr std::int64_t kUsualContext = 2048;

DecoderOptions decoder_options(const LanguageModelOptions& options) {
  if (options.context < 0) fail("the context is {}; it cannot be negative", options.context);
  return {.device = devices::chosen_device(options.device),
          .threads = options.threads,
          .quantization = transforms::parse_quantization(options.quantize),
          .context = options.context};
}

fs::path folder_of(const std::string& model, const LanguageModelOptions& options) {
  HubOptions hub = HubOptions::from_environment();
  hub.progress = options.progress;
  return find_model(model, hub);
}

/// Powers of two, so that similar calls find the same programs in the engine's cache.
std::int64_t context_for(std::int64_t tokens) {
  return static_cast<std::int64_t>(std::bit_ceil(std::clamp<std::uint64_t>(tokens, 128, 1 << 24)));
}

double negative_log_likelihood(std::span<const float> logits, std::int32_t token) {
  const float best = *std::max_element(logits.begin(), logits.end());
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - best);
  return std::log(sum) + best - logits[token];
}

}  // namespace

Generator::Generator(const std::string& model, const LanguageModelOptions& options)
    : settings(decoder_options(options)),
      folder(folder_of(model, options)),
      prompter(folder),
      generation_config(folder, "generation_config.json") {}

void Generator::load(std::int64_t wanted) {
  Checkpoint checkpoint = load_checkpoint(folder);
  const std::int64_t positions = checkpoint.config.positions;
  if (settings.context > positions)
    fail("a context of {} is past the model's limit of {} tokens", settings.context, positions);
  if (settings.context == 0) settings.context = std::min(context_for(wanted), positions);
  decoder.emplace(std::move(checkpoint), settings);
}

SamplingOptions Generator::completed(SamplingOptions given) const {
  const Field json = generation_config.fields();
  // Whoever narrows the choice of tokens means to sample.
  const bool samples = json["do_sample"].flag(false) || given.top_k || given.top_p;
  given.temperature = given.temperature.value_or(samples ? json["temperature"].real(1) : 0);
  given.top_k =
      given.top_k.value_or(std::max<std::int64_t>(json["top_k"].integer(-1, INT32_MAX, 0), 0));
  given.top_p = given.top_p.value_or(json["top_p"].real(1));
  given.repetition_penalty = given.repetition_penalty.value_or(json["repetition_penalty"].real(1));
  return given;
}

TokenIds Generator::end_tokens(bool is_chat) const {
  const Field listed = generation_config.fields()["eos_token_id"];
  TokenIds ends = listed ? read_token_ids(listed) : decoder->config().end_tokens;
  if (const auto token = is_chat ? prompter.end_of_turn() : std::nullopt) ends.push_back(*token);
  return ends;
}

Tensor Generator::logits(const TokenIds& tokens) {
  const std::lock_guard lock(mutex);
  decoder->check(tokens);
  Tensor all =
      Tensor::uninitialized(DType::fp32, {std::ssize(tokens), decoder->config().vocabulary});
  decoder->each_logits(tokens, [&](std::int64_t index, Decoder::Logits row) {
    std::copy(row.begin(), row.end(), &all.mutable_values<float>()[index * row.size()]);
  });
  return all;
}

Perplexity Generator::perplexity(const TokenIds& tokens) {
  const std::lock_guard lock(mutex);
  const std::int64_t predicted = std::ssize(tokens) - 1;
  if (predicted < 1) fail("a perplexity needs a text of two tokens or more");
  double sum = 0;
  for (std::int64_t first = 0; first < predicted; first += settings.context) {
    const std::int64_t count = std::min(settings.context, predicted - first);
    const auto targets = std::span(tokens).subspan(first + 1, count);
    decoder->check(targets);
    decoder->each_logits(std::span(tokens).subspan(first, count),
                         [&](std::int64_t index, Decoder::Logits row) {
                           sum += negative_log_likelihood(row, targets[index]);
                         });
  }
  return {std::exp(sum / static_cast<double>(predicted)), predicted, settings.context,
          settings.device};
}

}  // namespace milane::nn

namespace milane {

LanguageModel::LanguageModel(const std::string& model, const LanguageModelOptions& options)
    : generator_(std::make_shared<nn::Generator>(model, options)) {
  generator_->load(nn::kUsualContext);
  generator_->decoder->prepare_all();
  generator_->load_ms = generator_->since_download.milliseconds();
}

const std::string& LanguageModel::device() const { return generator_->settings.device; }
std::int64_t LanguageModel::context() const { return generator_->settings.context; }

TokenIds LanguageModel::encode(const Prompt& prompt) const {
  return generator_->prompter.encode(prompt);
}

std::string LanguageModel::decode(const TokenIds& tokens) const {
  return generator_->prompter.tokenizer().decode(tokens);
}

std::string LanguageModel::chat_prompt(const std::vector<Message>& messages) const {
  return generator_->prompter.chat_prompt(messages);
}

TokenStream LanguageModel::stream(const Prompt& prompt, const SamplingOptions& options) const {
  return TokenStream(std::make_shared<nn::Run>(generator_, prompt, options));
}

Tensor LanguageModel::logits(const Prompt& prompt) const {
  return generator_->logits(encode(prompt));
}

Perplexity LanguageModel::perplexity(std::string_view text) const {
  return generator_->perplexity(encode(std::string(text)));
}

Generation generate(const std::string& model, const Prompt& prompt,
                    const GenerateOptions& options) {
  if (!options.logits.empty() && extension_of(options.logits) != ".npy")
    fail("logits are written as .npy, so they cannot go to '{}'", options.logits.string());
  const auto generator = std::make_shared<nn::Generator>(model, options.model);
  const TokenIds tokens = generator->prompter.encode(prompt);
  generator->load(std::ssize(tokens) +
                  std::clamp<std::int64_t>(options.sampling.max_tokens, 0, INT32_MAX));
  nn::Run run(generator, prompt, options.sampling);
  if (options.sampling.max_tokens > 0) generator->decoder->prepare(std::ssize(tokens));
  generator->load_ms = generator->since_download.milliseconds();

  while (const auto piece = run.next())
    if (options.on_text) options.on_text(*piece);
  if (!options.logits.empty()) formats::write_npy(options.logits, generator->logits(tokens));
  return run.result();
}

Perplexity perplexity(const std::string& model, std::string_view text,
                      const LanguageModelOptions& options) {
  nn::Generator generator(model, options);
  const TokenIds tokens = generator.prompter.tokenizer().encode(text);
  generator.load(std::min<std::int64_t>(std::ssize(tokens), nn::kUsualContext));
  return generator.perplexity(tokens);
}

}  // namespace milane

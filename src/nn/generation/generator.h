#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/stopwatch.h"
#include "nn/generation/decoder.h"
#include "nn/generation/prompts.h"
#include "nn/generation/sampler.h"

namespace milane::nn {

/// What a `LanguageModel` is.
struct Generator {
  /// Finds the model and reads its tokenizer, so that the prompt can decide the context.
  Generator(const std::string& model, const LanguageModelOptions& options);
  /// Makes the decoder, with room for `wanted` tokens unless the options gave a context.
  void load(std::int64_t wanted);

  /// With what `given` leaves out filled in from `generation_config.json`.
  SamplingOptions completed(SamplingOptions given) const;
  TokenIds end_tokens(bool is_chat) const;

  Tensor logits(const TokenIds& tokens);
  Perplexity perplexity(const TokenIds& tokens);

  DecoderOptions settings;
  std::filesystem::path folder;
  Stopwatch since_download;
  Prompter prompter;
  OptionalFile generation_config;
  double load_ms = 0;
  std::mutex mutex;  ///< Held for any use of the decoder's cache or programs.
  std::optional<Decoder> decoder;
};

/// What a `TokenStream` is.
class Run {
 public:
  Run(std::shared_ptr<Generator> generator, const Prompt& prompt, const SamplingOptions& options);

  std::optional<std::string> next();
  const Generation& result() const { return result_; }

 private:
  void step();
  std::int32_t pick_token();
  void describe_model();
  /// Moves into the result all held text that cannot be the start of a stop string.
  void release_text();

  std::shared_ptr<Generator> generator_;
  SamplingOptions options_;
  Generation result_;
  Sampler sampler_;
  TokenIds sequence_;
  TokenIds end_tokens_;
  std::optional<Detokenizer> detokenizer_;
  std::string held_;
};

}  // namespace milane::nn

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "milane/export.h"
#include "milane/model.h"

namespace milane {

namespace nn {
struct Generator;
class Run;
}  // namespace nn

using TokenIds = std::vector<std::int32_t>;

struct Message {
  std::string role;  ///< "system", "user" or "assistant".
  std::string content;
};

/// A text to carry on, a conversation to answer through the model's chat template, or token ids.
using Prompt = std::variant<std::string, std::vector<Message>, TokenIds>;

struct LanguageModelOptions {
  std::string device = "auto";  ///< As in `ModelOptions`.
  std::string quantize;         ///< "int8", "int4", or empty.
  /// The most tokens that the cache holds. With 0, `generate` takes what its call needs, and the
  /// others take 2048 or the model's own limit if that is less.
  std::int64_t context = 0;
  int threads = 0;  ///< 0 for one a core.
  /// Called as a file is downloaded, with the bytes so far and in all.
  std::function<void(std::string_view file, std::uint64_t done, std::uint64_t total)> progress;
};

/// What is left out comes from the model's `generation_config.json`; without that, it is greedy.
struct SamplingOptions {
  std::int64_t max_tokens = 256;
  std::optional<double> temperature;         ///< 0 is greedy.
  std::optional<std::int64_t> top_k;         ///< 0 keeps every token.
  std::optional<double> top_p;               ///< 1 keeps every token.
  std::optional<double> repetition_penalty;  ///< 1 is none.
  std::optional<std::uint64_t> seed;         ///< Random if left out.
  std::vector<std::string> stop;             ///< The text ends before the first of these.
  bool ignore_end = false;                   ///< Carry on past the model's end token.
};

/// The work of one part of a generation.
struct MILANE_API Phase {
  std::int64_t tokens = 0;
  double ms = 0;            ///< Measured on the host.
  double estimated_ms = 0;  ///< On `sim`, for that chip, by the cost model. Otherwise 0.
  Counters counters;

  double tokens_per_second() const;
};

struct MILANE_API Generation {
  TokenIds prompt_tokens;
  TokenIds tokens;   ///< The new ones, with the end token if there was one.
  std::string text;  ///< Of the new tokens, less special ones.
  /// Why it ended: "end", "stop", "max-tokens" or "context". Empty until then.
  std::string finish;
  std::uint64_t seed = 0;

  std::string device;
  std::int64_t context = 0;
  double engine_share = 0;  ///< Of the FLOPs of a decode step.
  std::size_t weight_bytes = 0;
  std::size_t cache_bytes = 0;
  double load_ms = 0;
  Phase prefill;  ///< Up to the first new token. It leaves out what the cache already held.
  Phase decode;

  /// The speeds, in a line or two.
  std::string summary() const;
  std::string json() const;
};

/// A generation under way. It keeps its model alive, and works only inside `next`.
class MILANE_API TokenStream {
 public:
  /// The next piece of text, in whole characters and never empty; nothing once it has ended.
  std::optional<std::string> next();
  /// What has been made so far.
  const Generation& result() const;

  /// For the library's own use.
  explicit TokenStream(std::shared_ptr<nn::Run> run) : run_(std::move(run)) {}

 private:
  std::shared_ptr<nn::Run> run_;
};

struct MILANE_API Perplexity {
  double perplexity = 0;
  std::int64_t tokens = 0;  ///< That were predicted: all but the first.
  std::int64_t context = 0;
  std::string device;

  std::string text() const;
  std::string json() const;
};

/// A Hugging Face language model, compiled for a device. Its cache lasts from one call to the next,
/// so a prompt pays only for what follows the part that it shares with the last sequence. Copies
/// share it. Safe from several threads, which take turns.
///
///     LanguageModel model("HuggingFaceTB/SmolLM2-135M-Instruct");
///     TokenStream stream = model.stream(std::vector<Message>{{"user", "Why is the sky blue?"}});
///     while (auto piece = stream.next()) std::cout << *piece;
class MILANE_API LanguageModel {
 public:
  /// `model` is a folder, or a hub name: "owner/name" or "owner/name@revision".
  explicit LanguageModel(const std::string& model, const LanguageModelOptions& options = {});

  const std::string& device() const;
  std::int64_t context() const;

  TokenIds encode(const Prompt& prompt) const;
  std::string decode(const TokenIds& tokens) const;
  /// The conversation as the model's template writes it, ready for an answer.
  std::string chat_prompt(const std::vector<Message>& messages) const;

  /// Throws at once for a prompt that does not fit the context.
  TokenStream stream(const Prompt& prompt, const SamplingOptions& options = {}) const;
  /// fp32 [tokens, vocabulary]: row i scores the token after token i.
  Tensor logits(const Prompt& prompt) const;
  /// A text longer than the context is scored in windows, each starting afresh.
  Perplexity perplexity(std::string_view text) const;

 private:
  std::shared_ptr<nn::Generator> generator_;
};

struct GenerateOptions {
  LanguageModelOptions model;
  SamplingOptions sampling;
  std::function<void(std::string_view)> on_text;  ///< Gets each piece as it is made.
  std::filesystem::path logits;                   ///< An .npy file for the prompt's logits.
};

/// `milane generate`. Unlike a `LanguageModel`, these compile only what the one call needs.
MILANE_API Generation generate(const std::string& model, const Prompt& prompt,
                               const GenerateOptions& options = {});
MILANE_API Perplexity perplexity(const std::string& model, std::string_view text,
                                 const LanguageModelOptions& options = {});

struct MILANE_API Tokenization {
  struct Item {
    std::string prompt;  ///< A conversation as the template writes it.
    TokenIds tokens;
    std::string decoded;
  };
  std::vector<Item> items;

  std::string text() const;
  std::string json() const;
};

/// `milane tokenize`. It needs no weights.
MILANE_API Tokenization tokenize(const std::string& model, const std::vector<Prompt>& prompts);
/// Each line that is not blank is a JSON string, a list of ids, or a list of {"role", "content"}.
MILANE_API std::vector<Prompt> read_prompts(const std::filesystem::path& jsonl);

}  // namespace milane

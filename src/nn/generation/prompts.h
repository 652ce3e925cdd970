#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "milane/generate.h"
#include "nn/fields.h"
#include "nn/text/tokenizer.h"

namespace milane::nn {

/// A JSON file of a model's folder. One that is absent has no fields.
class OptionalFile {
 public:
  OptionalFile(const std::filesystem::path& folder, std::string_view name);
  Field fields() const { return {json_, path_}; }

 private:
  std::string path_;
  LargeJson json_;
};

/// A list of objects that have a "role" and a "content".
std::vector<Message> read_messages(const Field& json);

/// A model's tokenizer and chat template. Either may be absent until it is needed.
class Prompter {
 public:
  /// `tokenizer`, if given, stands in for the folder's `tokenizer.json`.
  explicit Prompter(const std::filesystem::path& folder, std::optional<Tokenizer> tokenizer = {});

  bool has_tokenizer() const { return tokenizer_.has_value(); }
  const Tokenizer& tokenizer() const;
  /// The token that ends a turn, which a model's configs do not always list.
  std::optional<std::int32_t> end_of_turn() const;

  /// With `opens_answer`, it ends with the start of the model's turn.
  std::string chat_prompt(const std::vector<Message>& messages, bool opens_answer = true) const;
  Tokens encode(const Prompt& prompt) const;

 private:
  std::string special_token(std::string_view name) const;
  std::string chat_template() const;

  std::filesystem::path folder_;
  std::optional<Tokenizer> tokenizer_;
  OptionalFile config_;
  OptionalFile special_tokens_;
};

}  // namespace milane::nn

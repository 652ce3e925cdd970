#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace milane::nn {

using Tokens = std::vector<std::int32_t>;

/// A Hugging Face `tokenizer.json` with a BPE model. Copies share it; safe from several threads.
class Tokenizer {
 public:
  /// Throws, naming `what`, for a stage that we do not implement.
  static Tokenizer parse(std::string_view json, std::string_view what);
  /// The file, or a folder that holds it.
  static Tokenizer load(const std::filesystem::path& path);

  /// `framed` adds the tokens that the model wants round a text, such as "<s>".
  Tokens encode(std::string_view text, bool framed = true) const;
  /// Leaves out special tokens, and ids that have no token.
  std::string decode(std::span<const std::int32_t> tokens) const;

  std::optional<std::int32_t> find(const std::string& token) const;
  /// One more than the largest id.
  std::int64_t size() const;

 private:
  friend class Detokenizer;
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

/// Turns tokens into text as they come, and never splits a character.
class Detokenizer {
 public:
  /// Where the tokens carry on a text, the space before the first one is kept.
  explicit Detokenizer(Tokenizer tokenizer, bool carries_on = false)
      : tokenizer_(std::move(tokenizer)), first_(!carries_on) {}

  /// The characters that this token completes. Bytes that cannot be UTF-8 become U+FFFD.
  std::string push(std::int32_t token);
  /// U+FFFD if the last character was cut short, else nothing.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool first_;
  std::string pending_;
};

}  // namespace milane::nn

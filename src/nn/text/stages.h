#pragma once

// The stages of a `tokenizer.json` that come before its model. Each is read into a function.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nn/fields.h"

namespace milane::nn {

using Normalizer = std::function<std::string(std::string_view)>;
Normalizer read_normalizer(const Field& json);

/// A stretch of text that no token reaches out of.
struct Word {
  std::string text;
  bool first = false;  ///< It starts the whole text.
};

using PreTokenizer = std::function<void(Word, std::vector<Word>& words)>;
PreTokenizer read_pre_tokenizer(const Field& json);

/// The bytes that a byte-level token spells; nothing if it has a character outside that alphabet.
std::optional<std::string> byte_level_bytes(std::string_view token);

/// Whether a "Metaspace" stage puts its mark before a word: "always", "first" or "never".
std::string metaspace_scheme(const Field& json);
/// A string that is not empty.
std::string read_mark(const Field& json);

/// Throws where a stage has made a text far longer than any real tokenizer does.
void check_growth(std::size_t before, std::size_t after);

}  // namespace milane::nn

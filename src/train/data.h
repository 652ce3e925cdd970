#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "milane/tensor.h"
#include "nn/generation/prompts.h"
#include "nn/models/config.h"

namespace milane::training {

/// The tokens of a file, which all lie in the vocabulary and fill at least one window.
class Corpus {
 public:
  /// A `.bin` is mapped, and `tokenizer` is called only for any other file.
  Corpus(const std::filesystem::path& path, const nn::Config& config, std::int64_t window,
         FunctionRef<nn::Prompter()> tokenizer);

  std::int64_t size() const { return tokens_.size(); }
  std::string digest() const;

  /// Adds a random window to `samples`. It depends on the two numbers alone, so a resumed run and
  /// another rank find it again.
  void add_random(std::int64_t seed, std::int64_t index, nn::Tokens& samples) const;
  /// How many windows fit without predicting a token twice.
  std::int64_t windows() const { return (size() - 1) / (window_ - 1); }
  /// Adds one of `count` such windows that are spread evenly over the file.
  void add_spread(std::int64_t index, std::int64_t count, nn::Tokens& samples) const;

 private:
  void add_window(std::int64_t start, nn::Tokens& samples) const;

  Tensor tokens_;  // uint16 or int32.
  std::int64_t window_;
};

}  // namespace milane::training

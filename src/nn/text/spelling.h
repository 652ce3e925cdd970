#pragma once

#include <functional>
#include <string>
#include <vector>

#include "nn/fields.h"

namespace milane::nn {

/// The "decoder" of a `tokenizer.json`, recast to work a token at a time.
class Spelling {
 public:
  explicit Spelling(const Field& json);

  /// A token's bytes, which may be only part of a character. `first` says that it starts the text.
  std::string bytes_of(std::string token, bool first) const;

 private:
  void read(const Field& json);

  std::vector<std::function<void(std::string& token, bool first)>> steps_;
  bool fused_ = false;  ///< The steps so far have joined the tokens into one text.
};

}  // namespace milane::nn

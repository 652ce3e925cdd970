#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nn/fields.h"
#include "nn/text/tokenizer.h"

namespace milane::nn {

inline constexpr std::int32_t kLargestToken = (1 << 22) - 1;

/// Byte-pair encoding: the "model" of a `tokenizer.json`.
class BytePairs {
 public:
  explicit BytePairs(const Field& json);

  const std::unordered_map<std::string, std::int32_t>& vocabulary() const { return ids_; }
  std::optional<std::int32_t> find(const std::string& token) const;
  /// Appends the tokens of one word, in time n log n.
  void encode(const std::string& word, Tokens& tokens) const;

 private:
  struct Merge {
    std::int32_t rank = 0;
    std::int32_t token = 0;
  };

  void read_merges(const Field& json);
  const Merge* merge_of(std::int32_t left, std::int32_t right) const;
  Tokens spell(std::string_view word) const;
  bool spell_bytes(std::string_view character, Tokens& tokens) const;

  std::unordered_map<std::string, std::int32_t> ids_;
  std::unordered_map<std::int64_t, Merge> merges_;
  std::optional<std::int32_t> unknown_;
  bool fuse_unknown_;
  bool byte_fallback_;
  bool prefer_whole_words_;
};

}  // namespace milane::nn

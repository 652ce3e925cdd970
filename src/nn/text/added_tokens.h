#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace milane::nn {

/// Tokens that are found in the text as they are written, such as "<|im_end|>".
class AddedTokens {
 public:
  struct Token {
    std::int32_t id = 0;
    bool single_word = false;  ///< Counts only where no letter or digit touches it.
    bool strip_left = false;   ///< Takes in the white space before it.
    bool strip_right = false;
  };
  /// An added token, or text between them.
  struct Piece {
    std::string_view text;
    std::optional<std::int32_t> id;
  };

  void add(const std::string& content, Token token);
  /// Finds the leftmost, and of those the longest, again and again.
  std::vector<Piece> split(std::string_view text) const;

 private:
  using Table = std::map<std::string, Token, std::less<>>;
  const Table::value_type* longest_prefix(std::string_view text) const;

  Table tokens_;
};

}  // namespace milane::nn

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace milane::nn::jinja {

struct Lexeme {
  enum class Kind : std::uint8_t { text, word, string, integer, symbol, end };

  Kind kind = Kind::end;
  std::string
      text;  ///< A string's value. The brackets of a tag are the symbols "{%", "%}" and so on.
  int line = 0;
};

/// Drops comments, and white space as `trim_blocks`, `lstrip_blocks` and the tags' signs ask.
std::vector<Lexeme> scan(std::string_view source);

[[noreturn]] void fail_on_line(int line, std::string_view message);

}  // namespace milane::nn::jinja

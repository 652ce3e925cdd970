#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace milane::nn {

/// The first character of a text that is not empty.
struct Character {
  enum class Form : unsigned char { whole, cut_short, invalid };

  char32_t code = 0xFFFD;
  std::size_t bytes = 1;  ///< If it is not whole, those that one U+FFFD stands for.
  Form form = Form::invalid;
};

Character first_character(std::string_view text);
/// The bytes of the last character of a valid text that is not empty.
std::string_view last_character(std::string_view text);
std::vector<std::string_view> characters(std::string_view text);
std::string to_utf8(char32_t code);

/// Throws, naming `what` and the offset, unless `text` is UTF-8.
void require_utf8(std::string_view text, std::string_view what);
/// A file's text with "\n" for every kind of line end, as Python reads it. Throws, naming `what`
/// and the line, unless it is UTF-8.
std::string as_prose(std::string text, std::string_view what);

/// Unicode's White_Space.
bool is_white_space(char32_t code);
std::string_view strip_white_space(std::string_view text, bool left, bool right);

/// `from` is not empty.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace milane::nn

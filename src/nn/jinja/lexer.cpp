#include "nn/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/fail.h"
#include "nn/text/utf8.h"

namespace milane::nn::jinja {
namespace {

class Scanner {
 public:
  explicit Scanner(std::string_view source) : start_(source.data()), rest_(source) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      scan_text();
      if (rest_.starts_with("{#"))
        skip_comment();
      else if (!rest_.empty())
        scan_tag();
    }
    emit(Lexeme::Kind::end, "the end");
    return std::move(lexemes_);
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }
  void skip_space() { take(rest_.size() - strip_white_space(rest_, true, false).size()); }
  void emit(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }
  char at(std::size_t index) const { return index < rest_.size() ? rest_[index] : '\0'; }

  void scan_text() {
    std::size_t end = rest_.find('{');
    while (end != std::string_view::npos && at(end + 1) != '{' && at(end + 1) != '%' &&
           at(end + 1) != '#')
      end = rest_.find('{', end + 1);
    const bool starts_line = rest_.data() == start_ || *(rest_.data() - 1) == '\n';
    std::string_view text = take(end);
    if (at(2) == '-') {
      text = strip_white_space(text, false, true);
    } else if (!rest_.empty() && at(1) != '{' && at(2) != '+') {
      const std::size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && strip_white_space(text.substr(line), true, false).empty())
        text = text.substr(0, line);
    }
    if (!text.empty()) emit(Lexeme::Kind::text, text);
  }

  void trim_after_tag(char sign, bool is_block) {
    if (sign == '-')
      skip_space();
    else if (sign != '+' && is_block && at(0) == '\n')
      take(1);
  }

  void skip_comment() {
    const std::size_t end = rest_.find("#}", 2);
    if (end == std::string_view::npos) fail_on_line(line_, "a comment is not closed");
    trim_after_tag(take(end + 2)[end - 1], true);
  }

  void scan_tag() {
    const bool is_block = at(1) == '%';
    const std::string_view close = is_block ? "%}" : "}}";
    emit(Lexeme::Kind::symbol, take(2));
    if (at(0) == '-' || at(0) == '+') take(1);
    for (int braces = 0;;) {
      skip_space();
      if (rest_.empty()) fail_on_line(line_, "a tag is not closed");
      const char first = at(0);
      const std::size_t sign = first == '-' || (first == '+' && is_block) ? 1 : 0;
      if (braces == 0 && rest_.substr(sign).starts_with(close)) {
        emit(Lexeme::Kind::symbol, take(sign + 2).substr(sign));
        return trim_after_tag(first, is_block);
      }
      braces += first == '{' ? 1 : first == '}' ? -1 : 0;
      scan_lexeme();
    }
  }

  void scan_lexeme() {
    if (at(0) == '"' || at(0) == '\'') return scan_string();
    std::size_t length = 0;
    while (std::isalnum(static_cast<unsigned char>(at(length))) != 0 || at(length) == '_') ++length;
    if (length > 0) {
      const bool digit = std::isdigit(static_cast<unsigned char>(at(0))) != 0;
      return emit(digit ? Lexeme::Kind::integer : Lexeme::Kind::word, take(length));
    }
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"})
      if (rest_.starts_with(pair)) return emit(Lexeme::Kind::symbol, take(2));
    emit(Lexeme::Kind::symbol, take(first_character(rest_).bytes));
  }

  void scan_string() {
    const char quote = take(1)[0];
    std::string text;
    while (at(0) != quote) {
      if (rest_.size() < 2) fail_on_line(line_, "a string is not closed");
      const char next = take(1)[0];
      text += next == '\\' ? scan_escape() : std::string(1, next);
    }
    take(1);
    emit(Lexeme::Kind::string, text);
  }

  std::string scan_escape() {
    const char letter = take(1)[0];
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    if (const std::size_t index = kLetters.find(letter); index != std::string_view::npos)
      return {"\a\b\f\n\r\t\v\\'\""[index]};
    if (letter == '\n') return {};
    if (letter == 'N' || (letter >= '0' && letter <= '7'))
      fail_on_line(line_, "named and octal escapes are not supported");
    if (letter != 'x' && letter != 'u' && letter != 'U') return {'\\', letter};

    const std::string_view digits = take(letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    const char* end = digits.data() + digits.size();
    std::uint32_t code = 0;
    if (std::from_chars(digits.data(), end, code, 16).ptr != end || code > 0x10FFFF ||
        (code >= 0xD800 && code < 0xE000))
      fail_on_line(line_, "an escape names no character");
    return to_utf8(code);
  }

  const char* start_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

void fail_on_line(int line, std::string_view message) {
  fail("the chat template, line {}: {}", line, message);
}

std::vector<Lexeme> scan(std::string_view source) {
  require_utf8(source, "the chat template");
  std::string text = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Scanner(text).run();
}

}  // namespace milane::nn::jinja

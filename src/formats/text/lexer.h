#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "milane/diagnostic.h"

namespace milane::formats {

constexpr bool starts_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
constexpr bool continues_name(char c) {
  return starts_name(c) || (c >= '0' && c <= '9') || c == '@';
}

struct Token {
  enum class Kind : std::uint8_t { end, name, number, string, symbol };

  Kind kind = Kind::end;
  std::string_view text;  ///< As written, so a string has its quotes.
  int line = 1;
  int column = 1;

  bool is(std::string_view spelling) const { return text == spelling; }
};

/// The tokens of MIL text, with two of look-ahead. Comments are as in C++, or begin with '#'.
class Lexer {
 public:
  explicit Lexer(std::shared_ptr<const SourceFile> source);

  const Token& peek() const { return current_; }
  const Token& peek_second() const { return following_; }
  Token take();
  /// Takes the next token if it is this one.
  bool accept(std::string_view spelling);
  Token expect(std::string_view spelling);
  /// `what` describes the token for the error.
  Token expect(Token::Kind kind, std::string_view what);

  /// Calls `item` for each item of a list with commas, between these brackets.
  template <typename Item>
  void list(std::string_view open, std::string_view close, Item item) {
    expect(open);
    if (accept(close)) return;
    do item();
    while (accept(","));
    if (!accept(close)) unexpected("',' or '" + std::string(close) + "'");
  }

  Location locate(const Token& token) const;
  /// Throws "expected `what`, found ..." at the next token.
  [[noreturn]] void unexpected(std::string_view what) const;
  /// A string token's value.
  std::string unquote(const Token& token) const;

 private:
  Token scan();
  void skip_blanks();
  void skip_to(std::size_t end);
  std::size_t number_end() const;
  std::size_t string_end() const;
  Token token_to(Token::Kind kind, std::size_t end) const;

  std::shared_ptr<const SourceFile> source_;
  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t line_start_ = 0;
  int line_ = 1;
  Token current_;
  Token following_;
};

}  // namespace milane::formats

#include "formats/text/lexer.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <utility>

#include "base/fail.h"

namespace milane::formats {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

Lexer::Lexer(std::shared_ptr<const SourceFile> source)
    : source_(std::move(source)), text_(source_->text) {
  if (text_.size() > INT_MAX)
    fail("{}: MIL text can be 2 GB at most; put the weights in a weight file", source_->path);
  if (text_.starts_with("\xEF\xBB\xBF")) at_ = line_start_ = 3;
  current_ = scan();
  following_ = scan();
}

void Lexer::skip_to(std::size_t end) {
  for (end = std::min(end, text_.size()); at_ < end; ++at_) {
    if (text_[at_] != '\n') continue;
    ++line_;
    line_start_ = at_ + 1;
  }
}

void Lexer::skip_blanks() {
  while (at_ < text_.size()) {
    const std::string_view rest = text_.substr(at_);
    if (rest[0] == ' ' || (rest[0] >= '\t' && rest[0] <= '\r')) {
      skip_to(at_ + 1);
    } else if (rest[0] == '#' || rest.starts_with("//")) {
      skip_to(text_.find_first_of("\r\n", at_));
    } else if (rest.starts_with("/*")) {
      const std::size_t close = text_.find("*/", at_ + 2);
      if (close == std::string_view::npos)
        fail_at(locate(token_to(Token::Kind::symbol, at_ + 2)), "this comment never ends");
      skip_to(close + 2);
    } else {
      return;
    }
  }
}

std::size_t Lexer::number_end() const {
  std::size_t end = at_ + 1;
  for (; end < text_.size(); ++end) {
    const char c = text_[end];
    const char before = static_cast<char>(text_[end - 1] | 0x20);
    const bool exponent_sign = (c == '+' || c == '-') && (before == 'e' || before == 'p');
    if (!continues_name(c) && c != '.' && !exponent_sign) break;
  }
  return end;
}

std::size_t Lexer::string_end() const {
  for (std::size_t end = at_ + 1; end < text_.size() && text_[end] != '\n'; ++end) {
    if (text_[end] == '"') return end + 1;
    if (text_[end] == '\\' && !text_.substr(end + 1).starts_with('\n')) ++end;
  }
  fail_at(locate(token_to(Token::Kind::symbol, at_ + 1)), "this string has no closing quote");
}

Token Lexer::token_to(Token::Kind kind, std::size_t end) const {
  return {kind, text_.substr(at_, end - at_), line_, static_cast<int>(at_ - line_start_) + 1};
}

Token Lexer::scan() {
  // The end of the file is shown after the last token, not on the blank lines that follow it.
  const Token end_of_file = token_to(Token::Kind::end, at_);
  skip_blanks();
  if (at_ == text_.size()) return end_of_file;
  const char c = text_[at_];
  const char next = at_ + 1 < text_.size() ? text_[at_ + 1] : '\0';
  Token::Kind kind = Token::Kind::symbol;
  std::size_t end = at_ + 1;
  if (starts_name(c)) {
    kind = Token::Kind::name;
    while (end < text_.size() && continues_name(text_[end])) ++end;
  } else if (is_digit(c) || (c == '.' && is_digit(next)) ||
             ((c == '-' || c == '+') && (continues_name(next) || next == '.'))) {
    kind = Token::Kind::number;
    end = number_end();
  } else if (c == '"') {
    kind = Token::Kind::string;
    end = string_end();
  } else if (c == '-' && next == '>') {
    ++end;
  } else {
    while (end < text_.size() && (text_[end] & 0xC0) == 0x80) ++end;  // The rest of a letter.
  }
  const Token token = token_to(kind, end);
  at_ = end;
  return token;
}

Token Lexer::take() {
  const Token next = following_.kind == Token::Kind::end ? following_ : scan();
  return std::exchange(current_, std::exchange(following_, next));
}

bool Lexer::accept(std::string_view spelling) {
  if (!current_.is(spelling)) return false;
  take();
  return true;
}

Token Lexer::expect(std::string_view spelling) {
  if (!current_.is(spelling)) unexpected(fmt::format("'{}'", spelling));
  return take();
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (current_.kind != kind) unexpected(what);
  return take();
}

Location Lexer::locate(const Token& token) const {
  return {source_, token.line, token.column, static_cast<int>(token.text.size()),
          static_cast<std::size_t>(token.text.data() - text_.data())};
}

void Lexer::unexpected(std::string_view what) const {
  const std::string found = current_.kind == Token::Kind::end
                                ? "the end of the file"
                                : fmt::format("'{}'", current_.text.substr(0, 40));
  fail_at(locate(current_), fmt::format("expected {}, found {}", what, found));
}

std::string Lexer::unquote(const Token& token) const {
  const std::string_view body = token.text.substr(1, token.text.size() - 2);
  std::string value;
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i] != '\\') {
      value += body[i];
    } else if (const char escape = body[++i]; escape == 'x') {
      const std::string_view digits = body.substr(i + 1, 2);
      unsigned char byte = 0;
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      if (end - digits.data() != 2) fail_at(locate(token), "\\x needs two hexadecimal digits");
      value += static_cast<char>(byte);
      i += 2;
    } else {
      value += escape == 'n' ? '\n' : escape == 't' ? '\t' : escape == 'r' ? '\r' : escape;
    }
  }
  return value;
}

}  // namespace milane::formats

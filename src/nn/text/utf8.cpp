#include "nn/text/utf8.h"

#include <algorithm>

#include "base/fail.h"

namespace milane::nn {
namespace {

std::size_t valid_bytes(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size()) {
    const Character next = first_character(text.substr(at));
    if (next.form != Character::Form::whole) break;
    at += next.bytes;
  }
  return at;
}

}  // namespace

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, Character::Form::whole};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates, and codes past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
    if (i == text.size()) return {.bytes = i, .form = Character::Form::cut_short};
    const auto next = static_cast<unsigned char>(text[i]);
    if (next < low || next > high) return {.bytes = i};
    code = code << 6 | (next & 0x3FU);
  }
  return {code, length, Character::Form::whole};
}

std::string_view last_character(std::string_view text) {
  std::size_t begin = text.size() - 1;
  while (begin > 0 && (static_cast<unsigned char>(text[begin]) & 0xC0U) == 0x80) --begin;
  return text.substr(begin);
}

std::vector<std::string_view> characters(std::string_view text) {
  std::vector<std::string_view> all;
  while (!text.empty()) {
    all.push_back(text.substr(0, first_character(text).bytes));
    text.remove_prefix(all.back().size());
  }
  return all;
}

std::string to_utf8(char32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int length = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  std::string text(length, '\0');
  for (int i = length - 1; i > 0; --i, code >>= 6)
    text[i] = static_cast<char>(0x80 | (code & 0x3F));
  text[0] = static_cast<char>((0xF00U >> length) | code);
  return text;
}

void require_utf8(std::string_view text, std::string_view what) {
  if (const std::size_t at = valid_bytes(text); at < text.size())
    fail("{} is not UTF-8: see byte {}", what, at);
}

std::string as_prose(std::string text, std::string_view what) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_return = text[i] == '\r';
    if (!is_return || text[i + 1] != '\n') text[kept++] = is_return ? '\n' : text[i];
  }
  text.resize(kept);
  const std::string_view valid(text.data(), valid_bytes(text));
  if (valid.size() < text.size())
    fail("{}, line {} is not UTF-8; save it as UTF-8", what, std::ranges::count(valid, '\n') + 1);
  return text;
}

bool is_white_space(char32_t code) {
  return (code >= 9 && code <= 13) || (code >= 0x2000 && code <= 0x200A) ||
         std::u32string_view(U" \x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000").find(code) !=
             std::u32string_view::npos;
}

std::string_view strip_white_space(std::string_view text, bool left, bool right) {
  while (left && !text.empty() && is_white_space(first_character(text).code))
    text.remove_prefix(first_character(text).bytes);
  while (right && !text.empty() && is_white_space(first_character(last_character(text)).code))
    text.remove_suffix(last_character(text).size());
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace milane::nn

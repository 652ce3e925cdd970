#include "nn/text/added_tokens.h"

#include <algorithm>

#include "nn/text/unicode.h"
#include "nn/text/utf8.h"

namespace milane::nn {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  static const Pattern kWordCharacter(R"([\w\p{Join_Control}])");
  return (!before.empty() && !kWordCharacter.matches(last_character(before)).empty()) ||
         (!after.empty() &&
          !kWordCharacter.matches(after.substr(0, first_character(after).bytes)).empty());
}

}  // namespace

void AddedTokens::add(const std::string& content, Token token) {
  if (!content.empty()) tokens_.emplace(content, token);
}

const AddedTokens::Table::value_type* AddedTokens::longest_prefix(std::string_view text) const {
  // In sorted order, the last token not after `text` is its longest prefix, or else shares with it
  // all that any prefix could.
  while (!text.empty()) {
    auto found = tokens_.upper_bound(text);
    if (found == tokens_.begin()) break;
    const std::string& token = (--found)->first;
    if (text.starts_with(token)) return &*found;
    const auto shared = std::mismatch(token.begin(), token.end(), text.begin(), text.end()).first;
    text = text.substr(0, shared - token.begin());
  }
  return nullptr;
}

std::vector<AddedTokens::Piece> AddedTokens::split(std::string_view text) const {
  std::vector<Piece> pieces;
  std::size_t taken = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto* found = longest_prefix(text.substr(at));
    const std::size_t begin = at;
    at += found != nullptr ? found->first.size() : 1;
    if (found == nullptr) continue;
    const Token& token = found->second;
    if (token.single_word && touches_word(text.substr(0, begin), text.substr(at))) continue;

    const std::string_view before = strip_white_space(
        text.substr(taken, begin - std::min(taken, begin)), false, token.strip_left);
    if (!before.empty()) pieces.push_back({before, std::nullopt});
    pieces.push_back({found->first, token.id});
    taken = text.size() - strip_white_space(text.substr(at), token.strip_right, false).size();
  }
  if (taken < text.size()) pieces.push_back({text.substr(taken), std::nullopt});
  return pieces;
}

}  // namespace milane::nn

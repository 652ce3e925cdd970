#include "nn/text/bpe.h"

#include <functional>
#include <queue>

#include "base/fail.h"
#include "nn/text/utf8.h"

namespace milane::nn {
namespace {

std::int64_t pair_key(std::int32_t left, std::int32_t right) {
  return std::int64_t{left} << 32 | right;
}

/// Older files have "a b", newer ones ["a", "b"].
std::optional<std::pair<std::string, std::string>> merge_parts(const LargeJson& merge) {
  if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string())
    return std::pair{merge[0].get<std::string>(), merge[1].get<std::string>()};
  if (!merge.is_string()) return std::nullopt;
  const auto& text = merge.get_ref<const std::string&>();
  const std::size_t space = text.find(' ');
  if (space == std::string::npos) return std::nullopt;
  return std::pair{text.substr(0, space), text.substr(space + 1)};
}

}  // namespace

BytePairs::BytePairs(const Field& json)
    : fuse_unknown_(json["fuse_unk"].flag(false)),
      byte_fallback_(json["byte_fallback"].flag(false)),
      prefer_whole_words_(json["ignore_merges"].flag(false)) {
  json["type"].allow_only("BPE");
  json["dropout"].allow_only(0);
  json["continuing_subword_prefix"].allow_only("");
  json["end_of_word_suffix"].allow_only("");

  const LargeJson& vocabulary = json["vocab"].json();
  if (!vocabulary.is_object()) json["vocab"].reject("must be an object");
  ids_.reserve(vocabulary.size());
  for (const auto& [token, id] : vocabulary.items()) {
    if (!id.is_number_unsigned() || id.get<std::uint64_t>() > kLargestToken)
      json["vocab"].reject(fmt::format("gives '{}' no id from 0 to {}", token, kLargestToken));
    ids_[token] = id.get<std::int32_t>();
  }
  if (json["unk_token"]) unknown_ = find(json["unk_token"].text());
  read_merges(json["merges"]);
}

void BytePairs::read_merges(const Field& json) {
  if (!json.json().is_array()) json.reject("must be a list");
  merges_.reserve(json.json().size());
  std::int32_t rank = 0;
  for (const LargeJson& merge : json.json()) {
    const auto parts = merge_parts(merge);
    if (parts && parts->first == "#version:") continue;
    const auto left = parts ? find(parts->first) : std::nullopt;
    const auto right = parts ? find(parts->second) : std::nullopt;
    const auto joined = parts ? find(parts->first + parts->second) : std::nullopt;
    if (!left || !right || !joined)
      json.reject(fmt::format("holds {:.100}, which is no pair of tokens that makes a token",
                              merge.dump()));
    merges_[pair_key(*left, *right)] = {rank++, *joined};
  }
}

std::optional<std::int32_t> BytePairs::find(const std::string& token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const BytePairs::Merge* BytePairs::merge_of(std::int32_t left, std::int32_t right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

bool BytePairs::spell_bytes(std::string_view character, Tokens& tokens) const {
  Tokens bytes;
  for (const char byte : character) {
    const auto id = find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)));
    if (!id) return false;
    bytes.push_back(*id);
  }
  tokens.insert(tokens.end(), bytes.begin(), bytes.end());
  return true;
}

Tokens BytePairs::spell(std::string_view word) const {
  Tokens tokens;
  bool after_unknown = false;
  for (const std::string_view character : characters(word)) {
    const auto id = find(std::string(character));
    if (id) tokens.push_back(*id);
    const bool known = id || (byte_fallback_ && spell_bytes(character, tokens));
    if (!known && unknown_ && !(fuse_unknown_ && after_unknown)) tokens.push_back(*unknown_);
    after_unknown = !known;
  }
  return tokens;
}

void BytePairs::encode(const std::string& word, Tokens& tokens) const {
  if (const auto whole = prefer_whole_words_ ? find(word) : std::nullopt)
    return tokens.push_back(*whole);

  // A linked list of symbols, and a heap of pairs by rank and place. A pair that an earlier merge
  // has changed stays in the heap, and is passed over.
  constexpr std::int32_t kMerged = -1;
  Tokens symbols = spell(word);
  const std::int64_t count = std::ssize(symbols);
  std::vector<std::int64_t> next(count);
  std::vector<std::int64_t> previous(count);
  using Candidate = std::pair<std::int32_t, std::int64_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> heap;
  const auto merge_at = [&](std::int64_t left) -> const Merge* {
    if (left < 0 || symbols[left] == kMerged || next[left] == count) return nullptr;
    return merge_of(symbols[left], symbols[next[left]]);
  };
  const auto offer = [&](std::int64_t left) {
    if (const Merge* merge = merge_at(left)) heap.emplace(merge->rank, left);
  };
  for (std::int64_t i = 0; i < count; ++i) {
    previous[i] = i - 1;
    next[i] = i + 1;
    offer(i);
  }
  while (!heap.empty()) {
    const auto [rank, left] = heap.top();
    heap.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    symbols[left] = merge->token;
    symbols[next[left]] = kMerged;
    next[left] = next[next[left]];
    if (next[left] < count) previous[next[left]] = left;
    offer(previous[left]);
    offer(left);
  }
  for (std::int64_t i = 0; i < count; i = next[i]) tokens.push_back(symbols[i]);
}

}  // namespace milane::nn

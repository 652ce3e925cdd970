#include "nn/text/tokenizer.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "base/fail.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "nn/text/added_tokens.h"
#include "nn/text/bpe.h"
#include "nn/text/spelling.h"
#include "nn/text/stages.h"
#include "nn/text/utf8.h"

namespace milane::nn {
namespace {

std::int32_t read_id(const Field& json) {
  return static_cast<std::int32_t>(json.integer(0, kLargestToken));
}

/// The tokens that a "post_processor" puts round a text.
struct TextFrame {
  Tokens before;
  Tokens after;

  void read(const Field& json) {
    const std::string type = json ? json["type"].text() : "Sequence";
    if (type == "Sequence") {
      for (const Field& step : json["processors"].list()) read(step);
    } else if (type == "TemplateProcessing") {
      read_template(json);
    } else if (type != "ByteLevel") {  // That one changes only offsets.
      json["type"].unsupported();
    }
  }

  void read_template(const Field& json) {
    Tokens leading;
    Tokens* side = &leading;
    for (const Field& item : json["single"].list()) {
      if (item["Sequence"]) {
        if (side == &after) json["single"].unsupported();
        side = &after;
        continue;
      }
      for (const Field& id :
           json["special_tokens"][item["SpecialToken"]["id"].text()]["ids"].list())
        side->push_back(read_id(id));
      check_growth(0, side->size());
    }
    before.insert(before.begin(), leading.begin(), leading.end());
  }
};

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const Field& json)
      : normalize(read_normalizer(json["normalizer"])),
        pre_tokenize(read_pre_tokenizer(json["pre_tokenizer"])),
        model(json["model"]),
        spelling(json["decoder"]) {
    frame.read(json["post_processor"]);
    for (const auto& [token, id] : model.vocabulary()) name(id, &token);
    for (const Field& token : json["added_tokens"].list()) add(token);
  }

  void name(std::int32_t id, const std::string* token) {
    if (id >= std::ssize(names)) names.resize(id + 1);
    names[id] = token;
  }

  void add(const Field& json) {
    const std::string content = json["content"].text();
    const bool special = json["special"].flag(false);
    const AddedTokens::Token token{model.find(content).value_or(read_id(json["id"])),
                                   json["single_word"].flag(false), json["lstrip"].flag(false),
                                   json["rstrip"].flag(false)};
    const bool normalized = json["normalized"].flag(!special);
    const std::string& sought = added_texts.emplace_back(normalized ? normalize(content) : content);
    (normalized ? added_normalized : added_raw).add(sought, token);
    added_ids.emplace(content, token.id);
    name(token.id, special ? nullptr : &sought);
  }

  /// `first` says that `text` starts the whole text.
  void encode_between_raw_tokens(std::string_view text, bool first, Tokens& tokens) const {
    const std::string normalized = normalize(text);
    for (const AddedTokens::Piece& piece : added_normalized.split(normalized)) {
      std::vector<Word> words;
      if (piece.id)
        tokens.push_back(*piece.id);
      else
        pre_tokenize({std::string(piece.text), first}, words);
      for (const Word& word : words) {
        poll_interrupt();
        model.encode(word.text, tokens);
      }
      first = false;
    }
  }

  Normalizer normalize;
  PreTokenizer pre_tokenize;
  BytePairs model;
  Spelling spelling;
  TextFrame frame;
  AddedTokens added_raw;
  AddedTokens added_normalized;
  std::unordered_map<std::string, std::int32_t> added_ids;
  std::deque<std::string> added_texts;
  std::vector<const std::string*> names;  ///< By id; null for one that is not shown.
};

Tokenizer Tokenizer::parse(std::string_view json, std::string_view what) {
  const LargeJson document = parse_large_json(json, what);
  return Tokenizer(std::make_shared<const Parts>(Field(document, std::string(what))));
}

Tokenizer Tokenizer::load(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return parse(read_text(path), path.string());
  return parse(read_text(resolve_inside(path, "tokenizer.json")),
               (path / "tokenizer.json").string());
}

Tokens Tokenizer::encode(std::string_view text, bool framed) const {
  require_utf8(text, "the text");
  Tokens tokens = framed ? parts_->frame.before : Tokens();
  for (const AddedTokens::Piece& piece : parts_->added_raw.split(text)) {
    if (piece.id)
      tokens.push_back(*piece.id);
    else
      parts_->encode_between_raw_tokens(piece.text, piece.text.data() == text.data(), tokens);
  }
  if (framed) tokens.insert(tokens.end(), parts_->frame.after.begin(), parts_->frame.after.end());
  return tokens;
}

std::string Tokenizer::decode(std::span<const std::int32_t> tokens) const {
  Detokenizer stream(*this);
  std::string text;
  for (const std::int32_t token : tokens) text += stream.push(token);
  return text + stream.finish();
}

std::optional<std::int32_t> Tokenizer::find(const std::string& token) const {
  const auto added = parts_->added_ids.find(token);
  return added != parts_->added_ids.end() ? added->second : parts_->model.find(token);
}

std::int64_t Tokenizer::size() const { return std::ssize(parts_->names); }

std::string Detokenizer::push(std::int32_t token) {
  const Tokenizer::Parts& parts = *tokenizer_.parts_;
  if (token < 0 || token >= tokenizer_.size() || parts.names[token] == nullptr) return {};
  pending_ += parts.spelling.bytes_of(*parts.names[token], first_);
  first_ = false;

  std::string text;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const Character next = first_character(rest);
    if (next.form == Character::Form::cut_short) break;
    text += to_utf8(next.code);
    rest.remove_prefix(next.bytes);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string Detokenizer::finish() {
  const bool cut_short = !pending_.empty();
  pending_.clear();
  return cut_short ? "\uFFFD" : "";
}

}  // namespace milane::nn

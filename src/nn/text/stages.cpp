#include "nn/text/stages.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "nn/text/unicode.h"
#include "nn/text/utf8.h"

namespace milane::nn {
namespace {

Pattern read_pattern(const Field& json) {
  return json["Regex"] ? Pattern(json["Regex"].text()) : Pattern::literal(json["String"].text());
}

Normalizer replacing(const Pattern& pattern, const std::string& content) {
  return [pattern, content](std::string_view text) {
    std::string result;
    const char* rest = text.data();
    for (const std::string_view match : pattern.matches(text)) {
      result.append(rest, match.data()).append(content);
      rest = match.data() + match.size();
      check_growth(text.size(), result.size());
    }
    return result.append(rest, text.data() + text.size());
  };
}

Normalizer normalizer_sequence(const Field& list) {
  std::vector<Normalizer> steps;
  for (const Field& step : list.list()) steps.push_back(read_normalizer(step));
  return [steps](std::string_view text) {
    std::string result(text);
    for (const Normalizer& step : steps) {
      result = step(result);
      check_growth(text.size(), result.size());
    }
    return result;
  };
}

/// What becomes of the delimiters that a pattern finds.
enum class Delimiter : std::uint8_t { removed, isolated, with_previous, with_next, contiguous };

Delimiter read_delimiter(const Field& json) {
  constexpr std::array<std::string_view, 5> kNames{"Removed", "Isolated", "MergedWithPrevious",
                                                   "MergedWithNext", "Contiguous"};
  const auto* found = std::find(kNames.begin(), kNames.end(), json.text("Isolated"));
  if (found == kNames.end()) json.unsupported();
  return static_cast<Delimiter>(found - kNames.begin());
}

bool joins_previous(Delimiter rule, bool previous_is_delimiter, bool is_delimiter) {
  if (rule == Delimiter::with_previous) return is_delimiter && !previous_is_delimiter;
  if (rule == Delimiter::with_next) return previous_is_delimiter && !is_delimiter;
  return rule == Delimiter::contiguous && is_delimiter == previous_is_delimiter;
}

PreTokenizer splitting(const Pattern& pattern, Delimiter rule, bool invert = false) {
  return [=](const Word& word, std::vector<Word>& words) {
    const char* const start = word.text.data();
    const char* rest = start;
    bool previous = false;
    const auto take_until = [&](const char* end, bool is_delimiter) {
      if (end == rest) return;
      if (rest != start && joins_previous(rule, previous, is_delimiter))
        words.back().text.append(rest, end);
      else if (!is_delimiter || rule != Delimiter::removed)
        words.push_back({std::string(rest, end), word.first && rest == start});
      previous = is_delimiter;
      rest = end;
    };
    for (const std::string_view match : pattern.matches(word.text)) {
      take_until(match.data(), invert);
      take_until(match.data() + match.size(), !invert);
    }
    take_until(start + word.text.size(), invert);
  };
}

void keep_whole(Word word, std::vector<Word>& words) { words.push_back(std::move(word)); }

/// GPT-2's spelling of bytes: a printable one as itself, the others from U+0100 on.
const std::array<char32_t, 256>& byte_alphabet() {
  static const std::array<char32_t, 256> kAlphabet = [] {
    std::array<char32_t, 256> codes{};
    char32_t spare = 0x100;
    for (char32_t byte = 0; byte < 256; ++byte)
      codes[byte] = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : spare++;
    return codes;
  }();
  return kAlphabet;
}

PreTokenizer byte_level(const Field& json) {
  const bool add_space = json["add_prefix_space"].flag(true);
  PreTokenizer split = keep_whole;
  if (json["use_regex"].flag(true))
    split = splitting(
        Pattern(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"),
        Delimiter::isolated);
  return [=](Word word, std::vector<Word>& words) {
    if (add_space && !word.text.starts_with(' ')) word.text.insert(0, " ");
    const std::size_t known = words.size();
    split(std::move(word), words);
    for (std::size_t i = known; i < words.size(); ++i) {
      std::string spelled;
      for (const char byte : words[i].text)
        spelled += to_utf8(byte_alphabet()[static_cast<unsigned char>(byte)]);
      words[i].text = std::move(spelled);
    }
  };
}

PreTokenizer metaspace(const Field& json) {
  const std::string mark = read_mark(json["replacement"]);
  if (characters(mark).size() != 1) json["replacement"].reject("must be one character");
  const std::string scheme = metaspace_scheme(json);
  PreTokenizer split = keep_whole;
  if (json["split"].flag(true)) split = splitting(Pattern::literal(mark), Delimiter::with_next);
  return [=](Word word, std::vector<Word>& words) {
    word.text = replace_all(word.text, " ", mark);
    if ((scheme == "always" || (scheme == "first" && word.first)) && !word.text.starts_with(mark))
      word.text.insert(0, mark);
    split(std::move(word), words);
  };
}

PreTokenizer pre_tokenizer_sequence(const Field& list) {
  std::vector<PreTokenizer> steps;
  for (const Field& step : list.list()) steps.push_back(read_pre_tokenizer(step));
  return [steps](Word word, std::vector<Word>& words) {
    const std::size_t before = word.text.size();
    std::vector<Word> current{std::move(word)};
    for (const PreTokenizer& step : steps) {
      std::vector<Word> next;
      for (Word& part : current) step(std::move(part), next);
      current = std::move(next);
      std::size_t after = 0;
      for (const Word& part : current) after += part.text.size();
      check_growth(before, after);
    }
    std::move(current.begin(), current.end(), std::back_inserter(words));
  };
}

}  // namespace

Normalizer read_normalizer(const Field& json) {
  const std::string type = json ? json["type"].text() : "Sequence";
  if (type == "Sequence") return normalizer_sequence(json["normalizers"]);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return [type](std::string_view text) {
      return normal_form(text, type.back() == 'C', type[2] == 'K');
    };
  if (type == "Lowercase") return to_lower;
  if (type == "StripAccents") return replacing(Pattern(R"(\p{M})"), "");
  if (type == "Replace") return replacing(read_pattern(json["pattern"]), json["content"].text());
  if (type == "Prepend")
    return [prefix = json["prepend"].text()](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    };
  if (type == "Strip")
    return [left = json["strip_left"].flag(), right = json["strip_right"].flag()](
               std::string_view text) { return std::string(strip_white_space(text, left, right)); };
  json["type"].unsupported();
}

PreTokenizer read_pre_tokenizer(const Field& json) {
  if (!json) return keep_whole;
  const std::string type = json["type"].text();
  if (type == "Sequence") return pre_tokenizer_sequence(json["pretokenizers"]);
  if (type == "ByteLevel") return byte_level(json);
  if (type == "Metaspace") return metaspace(json);
  if (type == "Split")
    return splitting(read_pattern(json["pattern"]), read_delimiter(json["behavior"]),
                     json["invert"].flag(false));
  if (type == "Digits")
    return splitting(Pattern(json["individual_digits"].flag(false) ? R"(\p{N})" : R"(\p{N}+)"),
                     Delimiter::isolated);
  if (type == "Punctuation")
    return splitting(Pattern(R"([\p{P}$+<=>^`|~])"), read_delimiter(json["behavior"]));
  if (type == "Whitespace")
    return splitting(Pattern(R"([\w\p{Join_Control}]+|[^\w\p{Join_Control}\s]+)"),
                     Delimiter::removed, true);
  if (type == "WhitespaceSplit") return splitting(Pattern(R"(\s+)"), Delimiter::removed);
  json["type"].unsupported();
}

std::optional<std::string> byte_level_bytes(std::string_view token) {
  const auto& alphabet = byte_alphabet();
  std::string bytes;
  for (const std::string_view character : characters(token)) {
    const auto* found =
        std::find(alphabet.begin(), alphabet.end(), first_character(character).code);
    if (found == alphabet.end()) return std::nullopt;
    bytes += static_cast<char>(found - alphabet.begin());
  }
  return bytes;
}

std::string metaspace_scheme(const Field& json) {
  if (!json["add_prefix_space"].flag(true)) return "never";
  std::string scheme = json["prepend_scheme"].text("always");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    json["prepend_scheme"].unsupported();
  return scheme;
}

std::string read_mark(const Field& json) {
  std::string mark = json.text();
  if (mark.empty()) json.reject("is empty");
  return mark;
}

void check_growth(std::size_t before, std::size_t after) {
  // NFKD's longest expansion is elevenfold, and a space becomes a mark of three bytes.
  if (after > 64 * (before + 16))
    fail("the tokenizer makes a text more than 64 times as long, which is past the limit");
}

}  // namespace milane::nn

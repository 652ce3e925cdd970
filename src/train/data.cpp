#include "train/data.h"

#include <algorithm>
#include <iterator>
#include <memory>

#include "base/fail.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "nn/fields.h"
#include "nn/text/utf8.h"

namespace milane::training {
namespace {

/// Read as uint16, wider tokens have their high halves between them, which pass for tokens too.
bool looks_wider(std::span<const std::uint16_t> halves, std::int64_t vocabulary) {
  constexpr std::size_t kEnoughToTell = 64;
  bool varies = false;
  for (std::size_t i = 0; i + 1 < halves.size(); i += 2) {
    if (halves[i + 1] > (vocabulary - 1) >> 16) return false;
    varies = varies || halves[i] != halves[0];
  }
  return varies && halves.size() >= kEnoughToTell;
}

Tensor map_tokens(const fs::path& path, std::int64_t vocabulary) {
  const Tensor bytes = map_file(path);
  if (bytes.size() % 2 != 0)
    fail("{} has an odd number of bytes, so it is not uint16 tokens", path.string());
  Tensor tokens =
      Tensor::view(DType::uint16, {bytes.size() / 2}, bytes.bytes().data(), bytes.owner());
  if (looks_wider(tokens.values<std::uint16_t>(), vocabulary)) {
    fail("{} seems to hold tokens of 32 or 64 bits; write them as uint16, or give the text",
         path.string());
  }
  return tokens;
}

/// Each line that is not blank, or each item of one JSON list.
void each_record(std::string_view jsonl, std::string_view what,
                 FunctionRef<void(const nn::Field&)> visit) {
  if (trim(jsonl).starts_with('[')) {
    const LargeJson json = parse_large_json(jsonl, what);
    for (std::size_t i = 0; i < json.size(); ++i)
      visit(nn::Field(json[i], fmt::format("{}, item {}", what, i + 1)));
    return;
  }
  for (std::int64_t number = 1; !jsonl.empty(); ++number) {
    poll_interrupt();
    const std::size_t end = std::min(jsonl.find('\n'), jsonl.size() - 1) + 1;
    const std::string_view line = trim(jsonl.substr(0, end));
    jsonl.remove_prefix(end);
    if (line.empty()) continue;
    const std::string place = fmt::format("{}, line {}", what, number);
    const LargeJson json = parse_large_json(line, place);
    visit(nn::Field(json, place));
  }
}

Prompt document_of(const nn::Field& row) {
  if (row.json().is_string()) return row.text();
  if (row.json().contains("text")) return row["text"].text();
  if (row.json().contains("messages")) return nn::read_messages(row["messages"]);
  if (!row.json().contains("prompt"))
    row.reject(R"(needs "text", "messages", or "prompt" and "completion")");
  if (!row["prompt"].json().is_array()) return row["prompt"].text() + row["completion"].text();
  std::vector<Message> messages = nn::read_messages(row["prompt"]);
  if (!row["completion"]) row["completion"].reject("is missing");
  std::ranges::move(nn::read_messages(row["completion"]), std::back_inserter(messages));
  return messages;
}

nn::Tokens encode_row(const nn::Field& row, const nn::Config& config,
                      const nn::Prompter& prompter) {
  const Prompt document = document_of(row);
  if (const auto* messages = std::get_if<std::vector<Message>>(&document)) {
    try {  // A template writes its own opening and end tokens.
      return prompter.tokenizer().encode(prompter.chat_prompt(*messages, false), false);
    } catch (const Error& error) {
      row.reject(fmt::format("is a conversation, but {}", error.what()));
    }
  }
  nn::Tokens tokens = prompter.encode(document);
  if (!config.end_tokens.empty()) tokens.push_back(config.end_tokens[0]);
  return tokens;
}

Tensor encode_file(const fs::path& path, const nn::Config& config,
                   FunctionRef<nn::Prompter()> load_tokenizer) {
  std::string text = read_text(path);
  if (text.find('\0') != std::string::npos) {
    fail(
        "{} is not text. Unpack an archive or a table as text or JSONL; a file of uint16 tokens "
        "needs the extension .bin",
        path.string());
  }
  text = nn::as_prose(std::move(text), path.string());
  const nn::Prompter prompter = load_tokenizer();
  const auto tokens = std::make_shared<nn::Tokens>();
  const std::string extension = extension_of(path);
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") {
    each_record(text, path.string(), [&](const nn::Field& row) {
      std::ranges::copy(encode_row(row, config, prompter), std::back_inserter(*tokens));
    });
  } else {
    *tokens = prompter.tokenizer().encode(text);
  }
  return Tensor::view(DType::int32, {std::ssize(*tokens)}, tokens->data(), tokens);
}

template <typename Token>
void check_tokens(std::span<const Token> tokens, std::int64_t vocabulary, const fs::path& path) {
  const auto bad = std::ranges::find_if(tokens, [&](Token token) { return token >= vocabulary; });
  if (bad == tokens.end()) return;
  fail("{}: the token {} at position {} is outside the model's vocabulary of {}", path.string(),
       *bad, bad - tokens.begin(), vocabulary);
}

}  // namespace

Corpus::Corpus(const fs::path& path, const nn::Config& config, std::int64_t window,
               FunctionRef<nn::Prompter()> tokenizer)
    : tokens_(extension_of(path) == ".bin" ? map_tokens(path, config.vocabulary)
                                           : encode_file(path, config, tokenizer)),
      window_(window) {
  if (size() < window) {
    fail("{} is too short: it has {}, and one window of --seq {} needs {}", path.string(),
         plural(size(), "token"), window - 1, window);
  }
  if (tokens_.dtype() == DType::uint16) {
    check_tokens(tokens_.values<std::uint16_t>(), config.vocabulary, path);
  } else {
    check_tokens(tokens_.values<std::int32_t>(), config.vocabulary, path);
  }
}

std::string Corpus::digest() const {
  std::string digest = Hasher().add(tokens_).hex();
  release_pages(tokens_);
  return digest;
}

void Corpus::add_random(std::int64_t seed, std::int64_t index, nn::Tokens& samples) const {
  add_window(Random(Hasher().add(seed).add(index).value()).integer(0, size() - window_), samples);
}

void Corpus::add_spread(std::int64_t index, std::int64_t count, nn::Tokens& samples) const {
  add_window(checked_multiply(index, windows()) / count * (window_ - 1), samples);
}

void Corpus::add_window(std::int64_t start, nn::Tokens& samples) const {
  samples.resize(samples.size() + window_);
  convert(tokens_.dtype(), &tokens_.bytes()[start * bits_of(tokens_.dtype()) / 8], DType::int32,
          reinterpret_cast<std::byte*>(&samples[samples.size() - window_]), window_);
}

}  // namespace milane::training

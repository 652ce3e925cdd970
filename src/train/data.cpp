#include "train/data.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "nn/fields.h"

namespace milane::training {
namespace {

Tensor map_tokens(const fs::path& path) {
  const Tensor bytes = map_file(path);
  if (bytes.size() % 2 != 0)
    fail("{} has an odd number of bytes, so it is not uint16 tokens", path.string());
  return Tensor::view(DType::uint16, {bytes.size() / 2}, bytes.bytes().data(), bytes.owner());
}

std::string with_unix_lines(std::string text) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i)
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  text.resize(kept);
  return text;
}

Tensor encode_file(const fs::path& path, const nn::Config& config,
                   FunctionRef<nn::Tokenizer()> load_tokenizer) {
  const std::string text = with_unix_lines(read_text(path));
  if (text.find('\0') != std::string::npos)
    fail("{} is not text; a file of uint16 tokens needs the extension .bin", path.string());
  const nn::Tokenizer tokenizer = load_tokenizer();
  const auto tokens = std::make_shared<nn::Tokens>();
  const std::string extension = extension_of(path);
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") {
    each_document(text, path.string(), [&](const std::string& document) {
      const nn::Tokens encoded = tokenizer.encode(document);
      tokens->insert(tokens->end(), encoded.begin(), encoded.end());
      // A config may keep its family's default end token in a smaller vocabulary.
      if (!config.end_tokens.empty() && config.end_tokens[0] < config.vocabulary)
        tokens->push_back(config.end_tokens[0]);
    });
  } else {
    *tokens = tokenizer.encode(text);
  }
  return Tensor::view(DType::int32, {std::ssize(*tokens)}, tokens->data(), tokens);
}

std::string document_of(const nn::Field& row) {
  if (row.json().is_string()) return row.text();
  if (row.json().contains("text")) return row["text"].text();
  if (!row.json().contains("prompt")) row.reject(R"(needs "text", or "prompt" and "completion")");
  return row["prompt"].text() + row["completion"].text();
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
               FunctionRef<nn::Tokenizer()> tokenizer)
    : tokens_(extension_of(path) == ".bin" ? map_tokens(path)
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

void each_document(std::string_view jsonl, std::string_view what,
                   FunctionRef<void(const std::string&)> visit) {
  if (trim(jsonl).starts_with('[')) {
    const LargeJson json = parse_large_json(jsonl, what);
    for (std::size_t i = 0; i < json.size(); ++i)
      visit(document_of(nn::Field(json[i], fmt::format("{}, item {}", what, i + 1))));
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
    visit(document_of(nn::Field(json, place)));
  }
}

}  // namespace milane::training

#include "nn/text/spelling.h"

#include <charconv>

#include "nn/text/stages.h"
#include "nn/text/utf8.h"

namespace milane::nn {
namespace {

/// "<0x0A>" becomes that byte.
void unescape_byte(std::string& token, bool /*first*/) {
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5])
    token = {static_cast<char>(byte)};
}

}  // namespace

Spelling::Spelling(const Field& json) {
  if (json)
    read(json);
  else
    steps_.emplace_back([](std::string& token, bool first) { token.insert(0, first ? "" : " "); });
}

void Spelling::read(const Field& json) {
  const std::string type = json["type"].text();
  if (type == "Sequence") {
    for (const Field& step : json["decoders"].list()) read(step);
  } else if (type == "Fuse") {
    fused_ = true;
  } else if (type == "ByteFallback") {
    steps_.emplace_back(unescape_byte);
  } else if (type == "ByteLevel") {
    fused_ = true;
    steps_.emplace_back(
        [](std::string& token, bool) { token = byte_level_bytes(token).value_or(token); });
  } else if (type == "Replace") {
    json["pattern"]["Regex"].allow_only(nullptr);
    steps_.emplace_back([from = read_mark(json["pattern"]["String"]), to = json["content"].text()](
                            std::string& token, bool) { token = replace_all(token, from, to); });
  } else if (type == "Metaspace") {
    steps_.emplace_back(
        [mark = read_mark(json["replacement"]), added = metaspace_scheme(json) != "never"](
            std::string& token, bool first) {
          token = replace_all(token, mark, first && added ? "" : " ");
        });
  } else if (type == "Strip") {
    json["stop"].allow_only(0);  // A stream does not know its end.
    steps_.emplace_back([mark = read_mark(json["content"]), count = json["start"].integer(0, 1),
                         fused = fused_](std::string& token, bool first) {
      if (count > 0 && (first || !fused) && token.starts_with(mark)) token.erase(0, mark.size());
    });
  } else {
    json["type"].unsupported();
  }
}

std::string Spelling::bytes_of(std::string token, bool first) const {
  const std::size_t before = token.size();
  for (const auto& step : steps_) {
    step(token, first);
    check_growth(before, token.size());
  }
  return token;
}

}  // namespace milane::nn

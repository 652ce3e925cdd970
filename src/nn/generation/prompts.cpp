#include "nn/generation/prompts.h"

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "nn/hub/hub.h"
#include "nn/jinja/template.h"
#include "nn/text/utf8.h"

namespace milane::nn {
namespace {

std::optional<std::string> text_if_present(const fs::path& folder, std::string_view name) {
  const fs::path path = resolve_inside(folder, name);
  std::error_code ignored;
  return fs::exists(path, ignored) ? std::optional(read_text(path)) : std::nullopt;
}

Prompt prompt_of(const Field& json) {
  if (json.json().is_string()) return json.text();
  if (!json.json().is_array()) json.reject("must be a string, or a list of ids or of messages");
  if (!json.json().empty() && json.json()[0].is_object()) return read_messages(json);
  TokenIds ids;
  for (const Field& item : json.list())
    ids.push_back(static_cast<std::int32_t>(item.integer(0, INT32_MAX)));
  return ids;
}

}  // namespace

std::vector<Message> read_messages(const Field& json) {
  std::vector<Message> messages;
  for (const Field& item : json.list()) {
    if (!item["tool_calls"].list().empty()) item["tool_calls"].unsupported();
    messages.push_back({item["role"].text(), item["content"].text()});
  }
  return messages;
}

OptionalFile::OptionalFile(const fs::path& folder, std::string_view name)
    : path_((folder / name).string()) {
  if (const auto text = text_if_present(folder, name)) json_ = parse_large_json(*text, path_);
}

Prompter::Prompter(const fs::path& folder, std::optional<Tokenizer> tokenizer)
    : folder_(folder),
      tokenizer_(std::move(tokenizer)),
      config_(folder, "tokenizer_config.json"),
      special_tokens_(folder, "special_tokens_map.json") {
  if (tokenizer_) return;
  if (const auto text = text_if_present(folder, "tokenizer.json"))
    tokenizer_ = Tokenizer::parse(*text, (folder / "tokenizer.json").string());
}

const Tokenizer& Prompter::tokenizer() const {
  if (!tokenizer_) fail("{} has no tokenizer.json, so it takes only token ids", folder_.string());
  return *tokenizer_;
}

std::string Prompter::special_token(std::string_view name) const {
  const Field token = (config_.fields()[name] ? config_ : special_tokens_).fields()[name];
  return token.json().is_object() ? token["content"].text() : token.text("");
}

std::optional<std::int32_t> Prompter::end_of_turn() const {
  return tokenizer().find(special_token("eos_token"));
}

std::string Prompter::chat_template() const {
  if (auto text = text_if_present(folder_, "chat_template.jinja")) return *text;
  const Field templates = config_.fields()["chat_template"];
  if (templates.json().is_string()) return templates.text();
  for (const Field& named : templates.list())
    if (named["name"].text() == "default") return named["template"].text();
  fail("{} has no chat template, so it is no chat model; give it plain text", folder_.string());
}

std::string Prompter::chat_prompt(const std::vector<Message>& messages, bool opens_answer) const {
  using jinja::Value;
  if (messages.empty()) fail("the conversation has no messages");
  Value::List list;
  for (const Message& message : messages) {
    require_utf8(message.role + message.content, "a message");
    list.push_back(Value::dictionary(
        {{"role", Value::string(message.role)}, {"content", Value::string(message.content)}}));
  }
  Value::Entries variables{{"messages", Value::list(std::move(list))},
                           {"add_generation_prompt", Value::boolean(opens_answer)},
                           {"tools", Value::none()},
                           {"documents", Value::none()}};
  for (const char* name : {"bos_token", "eos_token", "unk_token", "pad_token", "sep_token"})
    if (const std::string token = special_token(name); !token.empty())
      variables.emplace_back(name, Value::string(token));
  return jinja::render(chat_template(), Value::dictionary(std::move(variables)));
}

Tokens Prompter::encode(const Prompt& prompt) const {
  if (const auto* ids = std::get_if<TokenIds>(&prompt)) return *ids;
  if (const auto* text = std::get_if<std::string>(&prompt)) return tokenizer().encode(*text);
  // A template writes its own opening token.
  return tokenizer().encode(chat_prompt(std::get<std::vector<Message>>(prompt)), false);
}

}  // namespace milane::nn

namespace milane {

Tokenization tokenize(const std::string& model, const std::vector<Prompt>& prompts) {
  const nn::Prompter prompter(nn::find_model(model, nn::HubOptions::from_environment(), false));
  Tokenization result;
  for (const Prompt& prompt : prompts) {
    Tokenization::Item& item = result.items.emplace_back();
    if (const auto* text = std::get_if<std::string>(&prompt)) item.prompt = *text;
    if (const auto* messages = std::get_if<std::vector<Message>>(&prompt))
      item.prompt = prompter.chat_prompt(*messages);
    item.tokens = prompter.encode(prompt);
    item.decoded = prompter.tokenizer().decode(item.tokens);
  }
  return result;
}

std::vector<Prompt> read_prompts(const fs::path& jsonl) {
  std::vector<Prompt> prompts;
  int number = 0;
  for (const std::string& line : split(nn::as_prose(read_text(jsonl), jsonl.string()), '\n')) {
    const std::string where = fmt::format("{}:{}", jsonl.string(), ++number);
    if (trim(line).empty()) continue;
    const LargeJson json = parse_large_json(line, where);
    prompts.push_back(nn::prompt_of(nn::Field(json, where)));
  }
  if (prompts.empty()) fail("{} holds no prompts", jsonl.string());
  return prompts;
}

}  // namespace milane

// Python's methods of strings and dictionaries.

#include <algorithm>

#include "base/fail.h"
#include "nn/jinja/library.h"
#include "nn/text/unicode.h"
#include "nn/text/utf8.h"

namespace milane::nn::jinja {
namespace {

/// Python counts four separators as white space that Unicode does not.
bool is_python_space(std::string_view character) {
  const char32_t code = first_character(character).code;
  return is_white_space(code) || (code >= 0x1C && code <= 0x1F);
}

Value stripped(std::string_view text, const Value& set, bool left, bool right) {
  const auto goes = [&](std::string_view character) {
    return set.is(Value::Kind::none) ? is_python_space(character)
                                     : set.text().find(character) != std::string::npos;
  };
  while (left && !text.empty() && goes(text.substr(0, first_character(text).bytes)))
    text.remove_prefix(first_character(text).bytes);
  while (right && !text.empty() && goes(last_character(text)))
    text.remove_suffix(last_character(text).size());
  return Value::string(text);
}

Value words_of(std::string_view text) {
  Value::List words;
  std::string word;
  const std::string ended = std::string(text) + ' ';
  for (const std::string_view character : characters(ended)) {
    if (!is_python_space(character))
      word += character;
    else if (!word.empty())
      words.push_back(Value::string(std::exchange(word, {})));
    check_bytes(words.size() * sizeof(Value));
  }
  return Value::list(std::move(words));
}

/// A negative `most` means no limit.
Value parts_of(std::string_view text, const std::string& separator, std::int64_t most) {
  if (separator.empty()) fail("an empty separator is not supported");
  Value::List parts;
  for (std::size_t at = 0; std::ssize(parts) != most; text.remove_prefix(at + separator.size())) {
    at = text.find(separator);
    if (at == std::string_view::npos) break;
    parts.push_back(Value::string(text.substr(0, at)));
    check_bytes(parts.size() * sizeof(Value));
  }
  parts.push_back(Value::string(text));
  return Value::list(std::move(parts));
}

bool has_affix(const std::string& text, const Value& affixes, bool prefix) {
  const Value::List all = affixes.is(Value::Kind::list) ? affixes.items() : Value::List{affixes};
  return std::any_of(all.begin(), all.end(), [&](const Value& affix) {
    return prefix ? text.starts_with(affix.text()) : text.ends_with(affix.text());
  });
}

Value string_method(const Value& object, std::string_view name, const Arguments& arguments) {
  const std::string& text = object.text();
  arguments.allow(name == "replace" ? 3 : name == "split" ? 2 : 1);
  const Value first = arguments.get(0, "", Value::none());
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return stripped(text, first, name != "rstrip", name != "lstrip");
  if (name == "startswith" || name == "endswith")
    return Value::boolean(has_affix(text, first, name == "startswith"));
  if (name == "lower") return Value::string(to_lower(text));
  if (name == "upper") return Value::string(to_upper(text));
  if (name == "join") return apply_filter("join", first, {{object}});
  if (name == "capitalize") {
    const std::size_t head = text.empty() ? 0 : first_character(text).bytes;
    return Value::string(to_upper(text.substr(0, head)) + to_lower(text.substr(head)));
  }
  if (name == "split" && arguments.positional.empty()) return words_of(text);
  if (name != "split" && name != "replace") fail("the string method '{}' is not supported", name);
  const Value most = arguments.get(name == "split" ? 1 : 2, "", Value::integer(-1));
  const Value parts = parts_of(text, first.text(), most.number());
  return name == "split" ? parts : apply_filter("join", parts, {{arguments.get(1, "")}});
}

}  // namespace

Value call_method(const Value& object, std::string_view name, const Arguments& arguments) {
  if (object.is(Value::Kind::string)) return string_method(object, name, arguments);
  if (!object.is(Value::Kind::dictionary))
    object.reject(fmt::format("a string or dictionary for the method '{}'", name));
  arguments.allow(2);
  if (name == "get") {
    const Value found = subscript(object, arguments.get(0, ""));
    return found.is(Value::Kind::undefined) ? arguments.get(1, "", Value::none()) : found;
  }
  if (name == "keys") return Value::list(object.elements());
  if (name != "items" && name != "values")
    fail("the dictionary method '{}' is not supported", name);
  Value::List all;
  for (const auto& [key, value] : object.entries())
    all.push_back(name == "items" ? Value::list({Value::string(key), value}) : value);
  return Value::list(std::move(all));
}

}  // namespace milane::nn::jinja

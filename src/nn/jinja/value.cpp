#include "nn/jinja/value.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "nn/text/utf8.h"

namespace milane::nn::jinja {

void check_bytes(std::size_t bytes) {
  if (bytes > kMostBytes) fail("a text or list grows past the limit of {} bytes", kMostBytes);
}

struct Value::Data {
  std::string text;
  List items;
  Entries entries;
  std::size_t weight = 0;
  int depth = 0;
};

Value::Value(Kind kind, Data data) : kind_(kind) {
  data.weight = data.text.size();
  const auto count = [&](const Value& part) {
    data.weight += sizeof(Value) + part.weight();
    data.depth = std::max(data.depth, 1 + (part.data_ ? part.data_->depth : 0));
  };
  for (const Value& item : data.items) count(item);
  for (const auto& entry : data.entries) {
    data.weight += entry.first.size();
    count(entry.second);
  }
  check_bytes(data.weight);
  if (data.depth > kMaxNesting) fail("a value is nested deeper than the limit of {}", kMaxNesting);
  data_ = std::make_shared<const Data>(std::move(data));
}

Value Value::undefined(std::string name) {
  return {Kind::undefined, Data{.text = std::move(name)}};
}
Value Value::string(std::string_view text) {
  return {Kind::string, Data{.text = std::string(text)}};
}
Value Value::list(List items) { return {Kind::list, Data{.items = std::move(items)}}; }
Value Value::dictionary(Entries entries) {
  return {Kind::dictionary, Data{.entries = std::move(entries)}};
}

std::size_t Value::weight() const { return data_ ? data_->weight : 0; }

bool Value::is_true() const {
  if (is(Kind::undefined) || is(Kind::none)) return false;
  if (is_number()) return number_ != 0;
  return !data_ || weight() > 0;
}

void Value::reject(std::string_view wanted) const {
  constexpr std::array<std::string_view, 10> kNames{
      "nothing", "none",         "a boolean",   "a number", "a string",
      "a list",  "a dictionary", "a namespace", "a macro",  "a function"};
  if (is(Kind::undefined) && data_) fail("'{:.100}' is undefined", data_->text);
  fail("expected {}, not {}", wanted, kNames[static_cast<int>(kind_)]);
}

std::int64_t Value::number() const {
  if (!is_number()) reject("a number");
  return number_;
}

const std::string& Value::text() const {
  if (!is(Kind::string)) reject("a string");
  return data_->text;
}

const Value::List& Value::items() const {
  if (!is(Kind::list)) reject("a list");
  return data_->items;
}

const Value::Entries& Value::entries() const {
  if (!is(Kind::dictionary)) reject("a dictionary");
  return data_->entries;
}

Value Value::find(const std::string& key) const {
  if (is(Kind::dictionary))
    for (const auto& entry : entries())
      if (entry.first == key) return entry.second;
  return undefined(key);
}

Value::List Value::elements() const {
  List all;
  if (is(Kind::string)) {
    check_bytes(weight() * sizeof(Value));
    for (const std::string_view character : characters(text())) all.push_back(string(character));
  } else if (is(Kind::dictionary)) {
    for (const auto& entry : entries()) all.push_back(string(entry.first));
  } else if (!is(Kind::undefined)) {
    all = items();
  }
  return all;
}

std::string Value::printed() const {
  if (is(Kind::undefined)) return {};
  if (is(Kind::none)) return "None";
  if (is(Kind::boolean)) return number_ != 0 ? "True" : "False";
  if (is(Kind::integer)) return std::to_string(number_);
  if (!is(Kind::string)) reject("a string or number to print");
  return text();
}

bool Value::operator==(const Value& other) const {
  if (is_number() && other.is_number()) return number_ == other.number_;
  if (kind_ != other.kind_) return false;
  if (is(Kind::string)) return text() == other.text();
  if (is(Kind::list)) return items() == other.items();
  if (!is(Kind::dictionary)) return number_ == other.number_;
  return entries().size() == other.entries().size() &&
         std::all_of(entries().begin(), entries().end(),
                     [&](const auto& entry) { return entry.second == other.find(entry.first); });
}

}  // namespace milane::nn::jinja

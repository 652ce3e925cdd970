// Jinja's filters and tests.

#include <algorithm>

#include "base/fail.h"
#include "base/json.h"
#include "base/text.h"
#include "nn/jinja/library.h"
#include "nn/text/utf8.h"

namespace milane::nn::jinja {
namespace {

/// As Python's `json.dumps` lays it out. `margin` starts each line; it is empty for one line.
void write_json(const Value& value, const std::string& indent, const std::string& margin,
                std::string& out) {
  check_bytes(out.size() + margin.size());
  const bool is_list = value.is(Value::Kind::list);
  if (!is_list && !value.is(Value::Kind::dictionary)) {
    out += value.is(Value::Kind::none) ? "null"
           : value.is_number()         ? lowercase(value.printed())
                                       : Json(value.text()).dump();
    return;
  }
  const std::string inner = margin + indent;
  const std::size_t count = is_list ? value.items().size() : value.entries().size();
  out += is_list ? '[' : '{';
  for (std::size_t i = 0; i < count; ++i) {
    out += (i == 0 ? "" : margin.empty() ? ", " : ",") + inner;
    if (!is_list) out += Json(value.entries()[i].first).dump() + ": ";
    write_json(is_list ? value.items()[i] : value.entries()[i].second, indent, inner, out);
  }
  out += (count == 0 ? "" : margin) + (is_list ? ']' : '}');
}

Value as_json(const Value& subject, const Arguments& arguments) {
  arguments.allow(0, {"indent", "ensure_ascii"});
  if (arguments.get(0, "ensure_ascii").is_true()) fail("'ensure_ascii' is not supported");
  const Value width = arguments.get(0, "indent", Value::none());
  std::string text;
  if (width.is(Value::Kind::none))
    write_json(subject, "", "", text);
  else
    write_json(subject, apply_operator("*", Value::string(" "), width).text(), "\n", text);
  return Value::string(text);
}

Value joined(const Value& subject, const Arguments& arguments) {
  arguments.allow(1, {"d"});
  const std::string separator = arguments.get(0, "d").printed();
  const Value::List all = subject.elements();
  std::string text;
  for (std::size_t i = 0; i < all.size(); ++i) {
    text.append(i == 0 ? std::string_view() : separator).append(all[i].printed());
    check_bytes(text.size());
  }
  return Value::string(text);
}

Value at_path(Value object, const Value& path) {
  if (!path.is(Value::Kind::string)) return subscript(object, path);
  for (const std::string& key : split(path.text(), '.'))
    object = subscript(object, Value::string(key));
  return object;
}

Arguments without_first(Arguments arguments, std::size_t count) {
  auto& positional = arguments.positional;
  positional.erase(positional.begin(), positional.begin() + std::min(count, positional.size()));
  return arguments;
}

/// `select`, `reject`, `selectattr` and `rejectattr`.
Value selected(std::string_view name, const Value& subject, const Arguments& arguments) {
  const std::size_t place = name.ends_with("attr") ? 1 : 0;
  const Value test = arguments.get(place, "");
  const Arguments rest = without_first(arguments, place + 1);
  Value::List kept;
  for (const Value& item : subject.is_true() ? subject.elements() : Value::List()) {
    const Value tested = place == 1 ? at_path(item, arguments.get(0, "")) : item;
    const bool passes = test.is_true() ? apply_test(test.text(), tested, rest) : tested.is_true();
    if (passes == name.starts_with("select")) kept.push_back(item);
  }
  return Value::list(std::move(kept));
}

Value mapped(const Value& subject, const Arguments& arguments) {
  arguments.allow(1, {"attribute"});
  Value::List results;
  std::size_t bytes = 0;
  for (const Value& item : subject.is_true() ? subject.elements() : Value::List()) {
    results.push_back(arguments.positional.empty()
                          ? at_path(item, arguments.get(0, "attribute"))
                          : apply_filter(arguments.positional[0].text(), item, {}));
    check_bytes(bytes += results.back().weight());
  }
  return Value::list(std::move(results));
}

Value length_of(const Value& subject) {
  if (!subject.is(Value::Kind::string)) return Value::integer(std::ssize(subject.elements()));
  return Value::integer(std::ssize(characters(subject.text())));
}

Value plain_filter(std::string_view name, const Value& subject) {
  const Value none = Value::none();
  if (name == "length" || name == "count") return length_of(subject);
  if (name == "string" || name == "safe") return Value::string(subject.printed());
  if (name == "list") return Value::list(subject.elements());
  if (name == "reverse") return slice_of(subject, none, none, Value::integer(-1));
  if (name == "first" || name == "last")
    return subscript(Value::list(subject.elements()), Value::integer(name == "first" ? 0 : -1));
  if (name == "items")
    return subject.is(Value::Kind::undefined) ? Value::list({}) : call_method(subject, name, {});
  fail("the filter '{}' is not supported", name);
}

bool is_of_type(std::string_view name, const Value& subject) {
  using enum Value::Kind;
  if (name == "defined" || name == "undefined")
    return subject.is(undefined) == (name == "undefined");
  if (name == "none") return subject.is(none);
  if (name == "string") return subject.is(string);
  if (name == "boolean") return subject.is(boolean);
  if (name == "integer") return subject.is(integer);
  if (name == "number") return subject.is_number();
  if (name == "mapping") return subject.is(dictionary);
  if (name == "true" || name == "false")
    return subject.is(boolean) && subject.is_true() == (name == "true");
  if (name == "iterable" || name == "sequence")
    return subject.is(string) || subject.is(list) || subject.is(dictionary) ||
           subject.is(undefined);
  fail("the test '{}' is not supported", name);
}

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (name == "tojson") return as_json(subject, arguments);
  if (name == "join") return joined(subject, arguments);
  if (name == "map") return mapped(subject, arguments);
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return selected(name, subject, arguments);
  if (name == "trim" || name == "lower" || name == "upper" || name == "capitalize" ||
      name == "replace")
    return call_method(Value::string(subject.printed()), name == "trim" ? "strip" : name,
                       arguments);
  if (name == "default" || name == "d") {
    arguments.allow(2, {"default_value", "boolean"});
    const bool lacking = arguments.get(1, "boolean").is_true() ? !subject.is_true()
                                                               : subject.is(Value::Kind::undefined);
    return lacking ? arguments.get(0, "default_value", Value::string("")) : subject;
  }
  Value result = plain_filter(name, subject);
  arguments.allow(0);
  return result;
}

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  arguments.allow(1);
  const Value other = arguments.get(0, "");
  if (name == "equalto" || name == "eq" || name == "==") return subject == other;
  if (name == "ne" || name == "!=") return subject != other;
  if (name == "in") return apply_operator(name, subject, other).is_true();
  if (name == "odd" || name == "even") return (subject.number() % 2 == 0) == (name == "even");
  return is_of_type(name, subject);
}

}  // namespace milane::nn::jinja

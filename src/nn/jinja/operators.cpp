#include <algorithm>

#include "base/fail.h"
#include "nn/jinja/library.h"

namespace milane::nn::jinja {
namespace {

bool contains(const Value& container, const Value& part) {
  if (container.is(Value::Kind::string))
    return container.text().find(part.text()) != std::string::npos;
  const Value::List all = container.elements();
  return std::find(all.begin(), all.end(), part) != all.end();
}

bool is_less(const Value& left, const Value& right) {
  return left.is(Value::Kind::string) ? left.text() < right.text() : left.number() < right.number();
}

Value sum_of(const Value& left, const Value& right) {
  if (left.is(Value::Kind::string)) return Value::string(left.text() + right.text());
  if (!left.is(Value::Kind::list))
    return Value::integer(checked_add(left.number(), right.number()));
  Value::List items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return Value::list(std::move(items));
}

Value product_of(const Value& left, const Value& right) {
  if (right.is(Value::Kind::string) && left.is_number()) return product_of(right, left);
  if (!left.is(Value::Kind::string))
    return Value::integer(checked_multiply(left.number(), right.number()));
  const auto bytes = checked_multiply(std::max<std::int64_t>(right.number(), 0), left.weight());
  check_bytes(bytes);
  std::string text;
  while (std::ssize(text) < bytes) text += left.text();
  return Value::string(text);
}

/// Python rounds a quotient down.
Value division_of(std::int64_t left, std::int64_t right, bool remainder) {
  if (right == 0) fail("a division by zero");
  if (right == -1) return Value::integer(remainder ? 0 : checked_multiply(left, -1));
  const bool rounds_up = left % right != 0 && (left < 0) != (right < 0);
  if (remainder) return Value::integer(left % right + (rounds_up ? right : 0));
  return Value::integer(left / right - (rounds_up ? 1 : 0));
}

}  // namespace

Value Arguments::get(std::size_t place, std::string_view name, Value fallback) const {
  if (place < positional.size()) return positional[place];
  for (const auto& entry : named)
    if (entry.first == name) return entry.second;
  return fallback;
}

void Arguments::allow(std::size_t most, std::initializer_list<std::string_view> names) const {
  if (positional.size() > most)
    fail("a call with {} arguments is not supported", positional.size());
  for (const auto& entry : named)
    if (std::find(names.begin(), names.end(), entry.first) == names.end())
      fail("the argument '{}' is not supported", entry.first);
}

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==" || symbol == "!=") return Value::boolean((left == right) == (symbol == "=="));
  if (symbol == "<" || symbol == ">=")
    return Value::boolean(is_less(left, right) == (symbol == "<"));
  if (symbol == ">" || symbol == "<=")
    return Value::boolean(is_less(right, left) == (symbol == ">"));
  if (symbol == "in") return Value::boolean(contains(right, left));
  if (symbol == "~") return Value::string(left.printed() + right.printed());
  if (symbol == "+") return sum_of(left, right);
  if (symbol == "*") return product_of(left, right);
  if (symbol == "-")
    return Value::integer(checked_add(left.number(), checked_multiply(right.number(), -1)));
  return division_of(left.number(), right.number(), symbol == "%");
}

Value subscript(const Value& object, const Value& index) {
  if (object.is(Value::Kind::undefined)) object.reject("something to look into");
  if (index.is(Value::Kind::string)) return object.find(index.text());
  if (object.is(Value::Kind::string)) return subscript(Value::list(object.elements()), index);
  if (!object.is(Value::Kind::list) || !index.is_number()) return Value::undefined("the item");
  const std::int64_t size = std::ssize(object.items());
  const std::int64_t at = index.number() + (index.number() < 0 ? size : 0);
  return at >= 0 && at < size ? object.items()[at] : Value::undefined(fmt::format("item {}", at));
}

Value slice_of(const Value& object, const Value& begin, const Value& end, const Value& step) {
  const bool is_text = object.is(Value::Kind::string);
  const Value::List all = is_text ? object.elements() : object.items();
  const std::int64_t size = std::ssize(all);
  const std::int64_t stride =
      step.is(Value::Kind::none) ? 1 : std::clamp(step.number(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step is zero");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool at_low) {
    if (given.is(Value::Kind::none)) return at_low ? low : low + size;
    return std::clamp(given.number() + (given.number() < 0 ? size : 0), low, low + size);
  };
  const std::int64_t stop = bound(end, stride < 0);
  Value::List taken;
  for (std::int64_t i = bound(begin, stride > 0); stride > 0 ? i < stop : i > stop; i += stride)
    taken.push_back(all[i]);
  const Value result = Value::list(std::move(taken));
  return is_text ? apply_filter("join", result, {}) : result;
}

}  // namespace milane::nn::jinja

#pragma once

// Operators, filters, tests and methods: all that needs no variables.

#include <cstddef>
#include <string>
#include <string_view>

#include "nn/jinja/value.h"

namespace milane::nn::jinja {

struct Arguments {
  Value::List positional;
  Value::Entries named;

  /// By place or by name.
  Value get(std::size_t place, std::string_view name, Value fallback = {}) const;
  /// Throws for more than `most` by place, or for any name but `names`: none may be ignored.
  void allow(std::size_t most, std::initializer_list<std::string_view> names = {}) const;
};

/// Any but `and` and `or`.
Value apply_operator(std::string_view symbol, const Value& left, const Value& right);
Value subscript(const Value& object, const Value& index);
Value slice_of(const Value& object, const Value& begin, const Value& end, const Value& step);

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);
Value call_method(const Value& object, std::string_view name, const Arguments& arguments);

}  // namespace milane::nn::jinja

#include "formats/text/types.h"

#include <vector>

#include "base/fail.h"
#include "base/text.h"
#include "formats/names.h"

namespace milane::formats {
namespace {

using Kind = mil::Type::Kind;

std::int64_t parse_length(Lexer& lexer) {
  if (lexer.accept("?")) return kUnknown;
  const auto length = parse_integer(lexer.peek().text);
  if (!length || *length < 0) lexer.unexpected("a length or '?'");
  lexer.take();
  return *length;
}

DType parse_element_type(Lexer& lexer) {
  const auto dtype = parse_dtype(lexer.peek().text);
  if (!dtype) lexer.unexpected("an element type such as fp16, fp32 or int32");
  lexer.take();
  return *dtype;
}

void parse_dimensions(Lexer& lexer, mil::Type& type) {
  lexer.list("[", "]", [&] {
    if (type.rank() == kMaxRank)
      fail_at(lexer.locate(lexer.peek()),
              fmt::format("the rank is past the limit of {}", kMaxRank));
    if (lexer.accept("*")) {
      type.ranked = false;
    } else {
      type.shape.push_back(parse_length(lexer));
    }
  });
  if (!type.ranked) type.shape.clear();
}

mil::Type parse_tensor(Lexer& lexer) {
  mil::Type type{parse_element_type(lexer)};
  lexer.expect(",");
  parse_dimensions(lexer, type);
  return type;
}

/// `tensor_buffer<fp16, shape=[...], strides=[...], ...>`: the layout is the device's to choose.
mil::Type parse_tensor_buffer(Lexer& lexer) {
  mil::Type type{parse_element_type(lexer)};
  while (lexer.accept(",")) {
    const Token key = lexer.expect(Token::Kind::name, "'shape' or 'strides'");
    lexer.expect("=");
    mil::Type ignored;
    parse_dimensions(lexer, key.is("shape") ? type : ignored);
  }
  return type;
}

std::optional<mil::Type> parse_container(Lexer& lexer, std::string_view word, int depth) {
  std::optional<mil::Type> type = parse_any_type(lexer, depth);
  if (word == "tuple") {
    while (lexer.accept(",")) parse_any_type(lexer, depth);
    return {};
  }
  if (type && !type->is_tensor()) type.reset();
  if (word == "state") {
    if (type) type->kind = Kind::state;
    return type;
  }
  lexer.expect(",");
  if (word == "list") {
    const std::int64_t length = parse_length(lexer);
    if (!type) return {};
    type->kind = Kind::list;
    type->length = length;
    return type;
  }
  std::optional<mil::Type> values = parse_any_type(lexer, depth);
  if (!type || !values || !values->is_tensor()) return {};
  values->kind = Kind::dictionary;
  values->key = type->dtype;
  return values;
}

std::string spell_tensor(DType dtype, const mil::Type& type, bool has_scalars) {
  if (has_scalars && type.ranked && type.shape.empty()) return std::string(name_of(dtype));
  return fmt::format("tensor<{}, {}>", name_of(dtype), type.ranked ? to_string(type.shape) : "[*]");
}

}  // namespace

std::optional<mil::Type> parse_any_type(Lexer& lexer, int depth) {
  if (!is_type_keyword(lexer.peek().text)) lexer.unexpected("a type");
  const Token word = lexer.take();
  if (const auto dtype = parse_dtype(word.text)) return mil::Type{*dtype};
  if (depth == kMaxNesting)
    fail_at(lexer.locate(word), fmt::format("types are nested past the limit of {}", kMaxNesting));
  lexer.expect("<");
  std::optional<mil::Type> type = word.is("tensor") ? parse_tensor(lexer)
                                  : word.is("tensor_buffer")
                                      ? parse_tensor_buffer(lexer)
                                      : parse_container(lexer, word.text, depth + 1);
  lexer.expect(">");
  return type;
}

mil::Type parse_value_type(Lexer& lexer) {
  const Token start = lexer.peek();
  std::optional<mil::Type> type = parse_any_type(lexer);
  if (!type) fail_at(lexer.locate(start), "only an attribute can have this type");
  return std::move(*type);
}

std::string spell_type(const mil::Type& type, bool has_scalars) {
  std::string tensor = spell_tensor(type.dtype, type, has_scalars);
  switch (type.kind) {
    case Kind::tensor:
      break;
    case Kind::state:
      return fmt::format("state<{}>", tensor);
    case Kind::list:
      return fmt::format("list<{}, {}>", tensor,
                         type.length == kUnknown ? "?" : std::to_string(type.length));
    case Kind::dictionary:
      return fmt::format("dict<{}, {}>", spell_tensor(type.key, {}, has_scalars), tensor);
  }
  return tensor;
}

}  // namespace milane::formats

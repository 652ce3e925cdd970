#include "formats/text/literals.h"

#include <algorithm>
#include <charconv>
#include <span>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "formats/names.h"
#include "formats/read.h"
#include "formats/text/types.h"

namespace milane::formats {
namespace {

bool starts_typed_value(const Lexer& lexer) {
  return (lexer.peek_second().is("(") || lexer.peek_second().is("<")) &&
         is_type_keyword(lexer.peek().text);
}

void check_depth(const Lexer& lexer, int depth) {
  if (depth > kMaxNesting) {
    fail_at(lexer.locate(lexer.peek()),
            fmt::format("values are nested past the limit of {}", kMaxNesting));
  }
}

/// The bits of an integer that `dtype` can hold.
std::optional<std::int64_t> integer_of(std::string_view text, DType dtype) {
  if (dtype == DType::uint64) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) return {};
    return static_cast<std::int64_t>(value);
  }
  const std::optional<std::int64_t> value = parse_integer(text);
  if (!value || dtype == DType::int64) return value;
  const std::int64_t count = std::int64_t{1} << bits_of(dtype);
  const std::int64_t least = is_unsigned(dtype) ? 0 : -count / 2;
  return *value >= least && *value < least + count ? value : std::nullopt;
}

DType guess_dtype(const Token& token, const mil::Type& hint) {
  if (token.kind == Token::Kind::string) return DType::string;
  if (token.is("true") || token.is("false")) return DType::boolean;
  if (parse_integer(token.text)) return DType::int32;
  return is_float(hint.dtype) ? hint.dtype : DType::fp32;
}

}  // namespace

/// Reads the elements of a tensor from nested lists, and the shape that the lists have.
class LiteralParser::Elements {
 public:
  Elements(Lexer& lexer, DType dtype) : lexer_(lexer), dtype_(dtype) {}

  void read(int depth = 0) {
    check_depth(lexer_, depth);
    if (starts_typed_value(lexer_)) {
      if (!repeated_type) repeated_type = lexer_.peek();
      parse_any_type(lexer_);
      lexer_.expect("(");
      check_depth(lexer_, ++wrappers_);
      read(depth);
      --wrappers_;
      lexer_.expect(")");
    } else if (lexer_.peek().is("[")) {
      read_list(depth);
    } else {
      if (depth != std::ssize(shape))
        fail_at(lexer_.locate(lexer_.peek()), "the rows differ in depth");
      read_element();
    }
  }

  Tensor take(const Shape& as) {
    if (dtype_ == DType::string) return Tensor::from_strings(as, std::move(strings_));
    if (is_float(dtype_)) return Tensor::from(as, reals_).to(dtype_);
    if (dtype_ == DType::uint64)
      return Tensor::from_bytes(dtype_, as, std::as_bytes(std::span(integers_)));
    return Tensor::from(as, integers_).to(dtype_);
  }

  Shape shape;
  std::int64_t count = 0;
  std::optional<Token> repeated_type;

 private:
  void read_list(int depth) {
    const Token open = lexer_.peek();
    if (depth == std::ssize(shape)) {
      if (count > 0) fail_at(lexer_.locate(open), "the rows differ in depth");
      shape.push_back(kUnknown);
    }
    std::int64_t length = 0;
    lexer_.list("[", "]", [&] {
      read(depth + 1);
      ++length;
    });
    if (shape[depth] != kUnknown && shape[depth] != length) {
      fail_at(lexer_.locate(open), fmt::format("this row has {}, and those before it have {}",
                                               plural(length, "element"), shape[depth]));
    }
    shape[depth] = length;
  }

  void read_element() {
    const Token& token = lexer_.peek();
    if (dtype_ == DType::string) {
      if (token.kind != Token::Kind::string) lexer_.unexpected("a string");
      strings_.push_back(lexer_.unquote(token));
    } else if (dtype_ == DType::boolean) {
      const bool set = token.is("true") || token.is("1");
      if (!set && !token.is("false") && !token.is("0")) lexer_.unexpected("true or false");
      integers_.push_back(set ? 1 : 0);
    } else if (is_float(dtype_)) {
      const std::optional<double> value = parse_real(token.text);
      if (!value) lexer_.unexpected("a number");
      reals_.push_back(*value);
    } else {
      const std::optional<std::int64_t> value = integer_of(token.text, dtype_);
      if (!value) lexer_.unexpected(fmt::format("a whole number that fits {}", name_of(dtype_)));
      integers_.push_back(*value);
    }
    lexer_.take();
    ++count;
  }

  Lexer& lexer_;
  DType dtype_;
  int wrappers_ = 0;
  std::vector<double> reals_;
  std::vector<std::int64_t> integers_;
  std::vector<std::string> strings_;
};

Tree parse_tree(Lexer& lexer, int depth) {
  check_depth(lexer, depth);
  if (starts_typed_value(lexer)) {
    parse_any_type(lexer);
    lexer.expect("(");
    Tree tree = parse_tree(lexer, depth + 1);
    lexer.expect(")");
    return tree;
  }
  Tree tree{lexer.peek()};
  const std::size_t bracket = std::string_view("([{").find(tree.token.text);
  if (tree.token.kind == Token::Kind::symbol && bracket != std::string_view::npos) {
    lexer.list(tree.token.text, std::string_view(")]}").substr(bracket, 1),
               [&] { tree.items.push_back(parse_tree(lexer, depth + 1)); });
  } else if (tree.token.kind == Token::Kind::symbol || tree.token.kind == Token::Kind::end) {
    lexer.unexpected("a value");
  } else {
    lexer.take();
  }
  return tree;
}

bool LiteralParser::at_type() const { return starts_typed_value(lexer_); }

bool LiteralParser::at_literal() const {
  const Token& next = lexer_.peek();
  return next.kind == Token::Kind::number || next.kind == Token::Kind::string || next.is("[") ||
         next.is("true") || next.is("false") || at_type();
}

void LiteralParser::report_untyped(const Token& start, const mil::Type& type) {
  findings_.add(kLiteralSyntax, lexer_.locate(start), "this value is written without its type",
                fmt::format("write {}({})", type.text(), start.is("[") ? "[...]" : start.text));
}

std::optional<Literal> LiteralParser::parse(const mil::Type& hint) {
  if (at_type()) return parse_typed();
  if (!at_literal()) lexer_.unexpected("a value such as int32(1)");
  const Token start = lexer_.peek();
  Elements elements(lexer_, guess_dtype(start.is("[") ? lexer_.peek_second() : start, hint));
  elements.read();
  if (elements.shape.size() > kMaxRank) fail_at(lexer_.locate(start), "the rank is past the limit");
  Tensor data = elements.take(elements.shape);
  const mil::Type type = mil::Type::of(data);
  report_untyped(start, type);
  return Literal{type, {.data = std::move(data), .location = lexer_.locate(start)}};
}

std::optional<Literal> LiteralParser::parse_as(const mil::Type& type) {
  if (at_type()) return parse_typed();
  const Token start = lexer_.peek();
  Literal literal = parse_contents(type, start);
  report_untyped(start, literal.type);
  return literal;
}

std::optional<Literal> LiteralParser::parse_typed() {
  const Token start = lexer_.peek();
  const std::optional<mil::Type> type = parse_any_type(lexer_);
  lexer_.expect("(");
  std::optional<Literal> literal;
  if (type && (type->is_tensor() || type->kind == mil::Type::Kind::list)) {
    literal = parse_contents(*type, start);
  } else {
    parse_tree(lexer_);
  }
  lexer_.expect(")");
  return literal;
}

Literal LiteralParser::parse_contents(mil::Type type, const Token& start) {
  if (lexer_.peek().is("BLOBFILE")) return parse_blob(type);
  const Location location = lexer_.locate(start);
  Elements elements(lexer_, type.dtype);
  elements.read();

  const bool is_list = type.kind == mil::Type::Kind::list;
  Shape shape = type.shape;
  if (is_list) shape.insert(shape.begin(), type.length);
  if (!type.ranked && !is_list) shape = elements.shape;
  for (std::size_t axis = 0; axis < shape.size() && shape.size() == elements.shape.size(); ++axis)
    if (shape[axis] == kUnknown) shape[axis] = elements.shape[axis];

  if (shape != elements.shape) {
    double needed = 1;
    for (const std::int64_t length : shape) needed *= static_cast<double>(length);
    if (!is_static(shape) || elements.shape.size() > 1 ||
        needed != static_cast<double>(elements.count)) {
      fail_at(location,
              fmt::format("the type is {}, but the elements have the shape {}", type.text(),
                          to_string(elements.shape)),
              "type-mismatch");
    }
    if (elements.count > 0) {
      findings_.add(kLiteralSyntax, location, "the elements are not nested to the tensor's rank",
                    "write one level of brackets for each axis");
    }
  }
  if (elements.repeated_type && !is_list) {
    findings_.add(kLiteralSyntax, lexer_.locate(*elements.repeated_type),
                  "the elements of a tensor repeat its type", "write [2.0], not [fp16(2.0)]");
  }
  if (shape.size() > kMaxRank) fail_at(location, "the rank is past the limit");
  type.ranked = true;
  type.shape.assign(shape.begin() + (is_list ? 1 : 0), shape.end());
  if (is_list) type.length = shape[0];
  return {std::move(type), {.data = elements.take(shape), .location = location}};
}

Tensor LiteralParser::parse_scalar(DType dtype, std::string_view what) {
  const Token start = lexer_.peek();
  const bool typed = at_type();
  if (typed) {
    parse_any_type(lexer_);
    lexer_.expect("(");
  }
  Elements elements(lexer_, dtype);
  elements.read();
  if (!elements.shape.empty()) fail_at(lexer_.locate(start), fmt::format("{} is one value", what));
  if (typed) {
    lexer_.expect(")");
  } else {
    report_untyped(start, {dtype});
  }
  return elements.take({});
}

Literal LiteralParser::parse_blob(const mil::Type& type) {
  const Location location = lexer_.locate(lexer_.take());
  std::optional<std::string> path;
  std::optional<std::uint64_t> offset;
  lexer_.list("(", ")", [&] {
    const bool is_path = lexer_.peek().is("path");
    if (!is_path && !lexer_.peek().is("offset")) lexer_.unexpected("'path' or 'offset'");
    lexer_.take();
    lexer_.expect("=");
    if (is_path) {
      path = parse_scalar(DType::string, "a path").strings()[0];
    } else {
      offset = parse_scalar(DType::uint64, "an offset").values<std::uint64_t>()[0];
    }
  });
  if (!path || !offset) fail_at(location, "BLOBFILE needs a path and an offset");
  return {type, weights_.load(*path, *offset, type, location, findings_)};
}

}  // namespace milane::formats

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/assembler.h"
#include "formats/text/lexer.h"
#include "formats/weight_source.h"

namespace milane::formats {

/// A value of any type, without its types: for dictionaries and tuples, which only attributes hold.
struct Tree {
  Token token;  ///< The number or string, or the opening bracket.
  std::vector<Tree> items;
};

Tree parse_tree(Lexer& lexer, int depth = 0);

class LiteralParser {
 public:
  LiteralParser(Lexer& lexer, WeightSource& weights, Findings& findings)
      : lexer_(lexer), weights_(weights), findings_(findings) {}

  /// Whether a literal comes next, rather than a name.
  bool at_literal() const;
  /// A tensor or a list of tensors; nothing for a value of another type. A number written without
  /// its type is reported, and takes `hint`'s if that is a float.
  std::optional<Literal> parse(const mil::Type& hint);
  /// As `parse`, but a value without a type has this one.
  std::optional<Literal> parse_as(const mil::Type& type);

 private:
  class Elements;

  bool at_type() const;
  std::optional<Literal> parse_typed();
  Literal parse_contents(mil::Type type, const Token& start);
  Literal parse_blob(const mil::Type& type);
  Tensor parse_scalar(DType dtype, std::string_view what);
  void report_untyped(const Token& start, const mil::Type& type);

  Lexer& lexer_;
  WeightSource& weights_;
  Findings& findings_;
};

}  // namespace milane::formats

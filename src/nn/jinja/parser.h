#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nn/jinja/value.h"

namespace milane::nn::jinja {

/// Of a tree, and of the renderer's recursion, macros included.
inline constexpr int kDeepest = 4 * 64;

struct Node {
  /// Each comment lists the children. A part that is left out is a literal.
  enum class Kind : std::uint8_t {
    literal,
    name,
    list,        // items
    dictionary,  // key, value, key, value...
    attribute,   // object
    index,       // object, index
    slice,       // object, begin, end, step
    call,        // callee, arguments
    filter,      // subject, arguments
    test,        // subject, arguments
    keyword,     // the value of a named argument or parameter
    negation,    // operand of `not`
    binary,      // left, right
    choice,      // condition, then, otherwise: an expression or a statement
    body,        // statements; an expression among them is printed
    loop,        // target, iterable, condition, body, body if there was nothing
    assignment,  // target, value or body
    macro,       // body, parameters as keywords
    jump,        // "break" or "continue"
  };

  Kind kind = Kind::literal;
  std::string text;  ///< The name or operator.
  Value value;       ///< Of a literal.
  std::vector<Node> children;
  int line = 0;
  int height = 0;
};

Node parse(std::string_view source);

}  // namespace milane::nn::jinja

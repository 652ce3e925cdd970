#pragma once

#include <optional>
#include <string>

#include "formats/text/lexer.h"
#include "mil/type.h"

namespace milane::formats {

/// Any type. Nothing for one that only an attribute can have, such as a tuple.
std::optional<mil::Type> parse_any_type(Lexer& lexer, int depth = 0);
/// A type that a value can have.
mil::Type parse_value_type(Lexer& lexer);

/// Version 1.0 has no scalar types, and writes "tensor<int32, []>" for "int32".
std::string spell_type(const mil::Type& type, bool has_scalars);

}  // namespace milane::formats

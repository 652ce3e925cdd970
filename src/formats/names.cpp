#include "formats/names.h"

#include <algorithm>
#include <array>

#include "formats/text/lexer.h"
#include "milane/tensor.h"

namespace milane::formats {

bool is_type_keyword(std::string_view word) {
  static constexpr std::array<std::string_view, 6> kWords{"tensor", "tensor_buffer", "state",
                                                          "list",   "dict",          "tuple"};
  return std::find(kWords.begin(), kWords.end(), word) != kWords.end() || parse_dtype(word);
}

std::string to_identifier(std::string_view name) {
  static constexpr std::array<std::string_view, 8> kReserved{"any", "BLOBFILE", "false",   "func",
                                                             "inf", "nan",      "program", "true"};
  std::string identifier(name);
  std::replace_if(
      identifier.begin(), identifier.end(), [](char c) { return !continues_name(c); }, '_');
  if (identifier.empty() || !starts_name(identifier[0])) identifier.insert(0, "var_");
  if (is_type_keyword(identifier) ||
      std::find(kReserved.begin(), kReserved.end(), identifier) != kReserved.end())
    identifier += '_';
  return identifier;
}

std::string NamePool::fresh(const std::string& stem) {
  std::string name = stem;
  while (!claim(name)) name = stem + "_" + std::to_string(++next_suffix_[stem]);
  return name;
}

}  // namespace milane::formats

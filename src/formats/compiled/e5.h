#pragma once

// An .e5: the FlatBuffer in which Apple's runtime lists a compiled model's dispatches.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "formats/bytes.h"

namespace milane::formats {

struct E5Section {
  std::string name;
  std::uint64_t bytes = 0;
};

struct E5Symbol {
  std::string name;
  std::string kind;  ///< "function", "tensor", "operation" and so on; empty if it is not known.
  /// A tensor's element type, or an operation's back end.
  std::string type;
  Shape shape;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string program;  ///< The file that an operation runs.
};

struct E5Program {
  /// Whether it has the header that begins with 0xE4E5. If not, its tables were walked blindly.
  bool has_header = false;
  std::uint32_t version = 0;
  std::vector<std::pair<std::string, std::string>> build_info;
  std::vector<E5Section> sections;
  std::vector<E5Symbol> symbols;
  std::vector<std::string> strings;  ///< All that a blind walk found.
  /// The fault, if the file is cut or foreign. The rest is what was read before it.
  std::optional<DecodeError> stop;
};

bool has_e5_header(Bytes file);
E5Program decode_e5(Bytes file);

}  // namespace milane::formats

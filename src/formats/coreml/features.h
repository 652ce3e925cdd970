#pragma once

// A model's description: its features (ports), functions and metadata.

#include <string>
#include <string_view>
#include <vector>

#include "formats/description.h"

namespace milane::formats {

/// A function's ports, under the names that the written program gives them.
struct Signature {
  std::string function;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> states;
};

/// What a writer says of a module.
struct Interface {
  std::vector<Signature> signatures;
  std::string default_function;
  std::vector<std::pair<std::string, std::string>> metadata;
  int specification_version = 0;

  /// Core ML describes anything but a lone "main" function by function.
  bool is_multifunction() const {
    return signatures.size() != 1 || signatures[0].function != "main";
  }
};

/// Throws for a port of a type that Core ML cannot pass.
Interface interface_of(const mil::Module& module);

/// The shape that a description gives a port: empty if it is not known.
Shape described_shape(const Port& port);

/// Of a `ModelDescription` message.
Description decode_description(std::string_view bytes);
std::string encode_description(const Interface& interface);

}  // namespace milane::formats

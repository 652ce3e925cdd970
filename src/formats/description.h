#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "mil/ir.h"

namespace milane::formats {

using PortDescriptions = std::map<std::string, mil::PortDescription, std::less<>>;

/// As metadata.json spells it: "RGB", "Grayscale"; empty for `none`.
std::string_view color_name(ColorLayout color);
std::optional<ColorLayout> color_named(std::string_view name);

/// What a Core ML model says of itself beside its program.
struct Description {
  /// By function; "" for a model that describes only one.
  std::map<std::string, PortDescriptions, std::less<>> ports;
  std::string default_function;
  std::vector<std::pair<std::string, std::string>> metadata;
};

/// A module whose functions can still be described.
struct ParsedModule {
  std::string version = "1.3";
  std::vector<std::pair<std::string, std::string>> build_info;
  std::vector<std::shared_ptr<mil::Function>> functions;
  std::string default_function;
};

/// Joins the two, leaving out whatever a description says that its port's type contradicts.
mil::Module describe(ParsedModule parsed, Description description);

}  // namespace milane::formats

#include "formats/description.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/shape.h"

namespace milane::formats {
namespace {

/// In the order of `ColorLayout`.
constexpr std::array<std::string_view, 5> kColorNames{"", "Grayscale", "Grayscale16Half", "RGB",
                                                      "BGR"};

bool fits(const FlexibleShape& flexible, const mil::Type& type) {
  const auto fits_type = [&](const Shape& shape) {
    return std::none_of(shape.begin(), shape.end(), [](std::int64_t n) { return n < 0; }) &&
           (!type.ranked || compatible(shape, type.shape));
  };
  return !type.is_static() && fits_type(flexible.default_shape) &&
         std::all_of(flexible.enumerated.begin(), flexible.enumerated.end(), fits_type) &&
         (flexible.ranges.empty() || flexible.ranges.size() == flexible.default_shape.size());
}

void describe_port(mil::Function& function, const mil::Value& value, const PortDescriptions& given,
                   bool is_input) {
  const auto found = given.find(value.name);
  if (found == given.end()) return;
  const mil::PortDescription& port = found->second;
  if (port.color != ColorLayout::none && value.rank() == 4)
    function.ports[value.name].color = port.color;
  if (!is_input) return;
  if (port.default_value) function.ports[value.name].default_value = port.default_value;
  if (!port.flexible) return;
  FlexibleShape flexible = *port.flexible;
  if (flexible.default_shape.empty()) {
    if (!flexible.enumerated.empty()) flexible.default_shape = flexible.enumerated[0];
    for (const auto& range : flexible.ranges) flexible.default_shape.push_back(range.first);
  }
  if (fits(flexible, value.type)) function.ports[value.name].flexible = std::move(flexible);
}

void describe_ports(mil::Function& function, const PortDescriptions& given) {
  for (const mil::Value* input : function.body.inputs) describe_port(function, *input, given, true);
  for (const mil::Value* output : function.body.outputs)
    describe_port(function, *output, given, false);
}

}  // namespace

std::string_view color_name(ColorLayout color) { return kColorNames.at(static_cast<int>(color)); }

std::optional<ColorLayout> color_named(std::string_view name) {
  const auto* found = std::find(kColorNames.begin() + 1, kColorNames.end(), name);
  if (found == kColorNames.end()) return {};
  return static_cast<ColorLayout>(found - kColorNames.begin());
}

mil::Module describe(ParsedModule parsed, Description description) {
  if (description.default_function.empty()) description.default_function = parsed.default_function;
  mil::Module module{std::move(parsed.version), std::move(parsed.build_info),
                     std::move(description.metadata)};
  for (std::shared_ptr<mil::Function>& function : parsed.functions) {
    describe_ports(*function, std::exchange(function->ports, {}));  // What the text itself said.
    auto given = description.ports.find(function->name);
    if (given == description.ports.end()) given = description.ports.find("");
    if (given != description.ports.end()) describe_ports(*function, given->second);
    if (function->name == description.default_function) module.default_function = function->name;
    module.functions.push_back(std::move(function));
  }
  return module;
}

}  // namespace milane::formats

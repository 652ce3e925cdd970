#include "formats/text/ports.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "base/text.h"
#include "formats/text/printer.h"
#include "formats/text/types.h"

namespace milane::formats {
namespace {

Shape shape_of(const Lexer& lexer, const Tree& tree) {
  Shape shape;
  for (const Tree& item : tree.items) {
    const auto length = parse_integer(item.token.text);
    if (!length) fail_at(lexer.locate(item.token), "expected a length");
    shape.push_back(*length);
  }
  return shape;
}

void read_flexible_shapes(const Lexer& lexer, std::string_view section, const Tree& value,
                          PortDescriptions& ports) {
  const auto flexible = [&](const std::string& name) -> FlexibleShape& {
    std::optional<FlexibleShape>& shape = ports[name].flexible;
    return shape ? *shape : shape.emplace();
  };
  for (const auto& [key, entry] : entries_of(lexer, value)) {
    if (section == "DefaultShapes") {
      flexible(key).default_shape = shape_of(lexer, *entry);
    } else if (section == "RangeDims") {
      for (const Tree& axis : entry->items) {
        const Shape bounds = shape_of(lexer, axis);
        if (bounds.size() != 2) fail_at(lexer.locate(axis.token), "a range has two bounds");
        flexible(key).ranges.emplace_back(bounds[0], std::max(bounds[1], kUnknown));
      }
    } else if (section == "EnumeratedShapes" && entry->token.is("[")) {
      for (const Tree& shape : entry->items)
        flexible(key).enumerated.push_back(shape_of(lexer, shape));
    } else if (section == "EnumeratedShapes") {  // Each key names one choice for all the inputs.
      for (const auto& [input, shape] : entries_of(lexer, *entry))
        flexible(input).enumerated.push_back(shape_of(lexer, *shape));
    }
  }
}

std::string spell_entry(std::string_view key, std::string_view value) {
  return fmt::format("{{{}, {}}}", spell_string(key), value);
}

std::string spell_dictionary(const std::vector<std::string>& entries) {
  return "{" + join(entries, ", ") + "}";
}

std::string spell_flexible_shapes(const PortDescriptions& ports, const std::string& text_type) {
  std::vector<std::string> defaults;
  std::vector<std::string> ranges;
  std::vector<std::vector<std::string>> choices;
  for (const auto& [name, port] : ports) {
    if (!port.flexible) continue;
    defaults.push_back(spell_entry(name, to_string(port.flexible->default_shape)));
    std::vector<std::string> axes;
    for (const auto& [least, most] : port.flexible->ranges)
      axes.push_back(fmt::format("[{}, {}]", least, most));
    if (!axes.empty()) ranges.push_back(spell_entry(name, "[" + join(axes, ", ") + "]"));
    const std::vector<Shape>& shapes = port.flexible->enumerated;
    choices.resize(std::max(choices.size(), shapes.size()));
    for (std::size_t i = 0; i < shapes.size(); ++i)
      choices[i].push_back(spell_entry(name, to_string(shapes[i])));
  }
  std::vector<std::string> enumerated;
  for (const std::vector<std::string>& choice : choices)
    enumerated.push_back(
        spell_entry(fmt::format("shape_{}", enumerated.size()), spell_dictionary(choice)));

  std::vector<std::string> types;
  std::vector<std::string> values;
  const auto section = [&](std::string_view name, const std::string& type,
                           const std::vector<std::string>& entries) {
    if (entries.empty()) return;
    types.push_back(fmt::format("tuple<{0}, dict<{0}, {1}>>", text_type, type));
    values.push_back(fmt::format("({}, {})", spell_string(name), spell_dictionary(entries)));
  };
  section("DefaultShapes", "tensor<int32, [?]>", defaults);
  section("EnumeratedShapes", fmt::format("dict<{}, tensor<int32, [?]>>", text_type), enumerated);
  section("RangeDims", "list<tensor<int32, [2]>, ?>", ranges);
  return types.empty() ? "" : fmt::format("tuple<{}>(({}))", join(types, ", "), join(values, ", "));
}

}  // namespace

std::vector<std::pair<std::string, const Tree*>> entries_of(const Lexer& lexer, const Tree& tree) {
  std::vector<std::pair<std::string, const Tree*>> entries;
  for (const Tree& pair : tree.items) {
    if (pair.items.size() != 2 || pair.items[0].token.kind != Token::Kind::string)
      fail_at(lexer.locate(pair.token), "expected a string and a value, as in {\"key\", value}");
    entries.emplace_back(lexer.unquote(pair.items[0].token), &pair.items[1]);
  }
  return entries;
}

void read_port_attribute(const Lexer& lexer, std::string_view name, const Tree& value,
                         PortDescriptions& ports) {
  if (name == "FlexibleShapeInformation") {
    for (const auto& [section, entries] : entries_of(lexer, value))
      read_flexible_shapes(lexer, section, *entries, ports);
  } else if (name == "InputDefaultValues") {
    for (const auto& [input, number] : entries_of(lexer, value))
      ports[input].default_value = parse_real(number->token.text);
  } else if (name == "ImageLayouts") {
    for (const auto& [port, layout] : entries_of(lexer, value)) {
      const std::string_view text = layout->token.text;
      const auto color = color_named(text.substr(1, text.size() - 2));
      if (!color)
        fail_at(lexer.locate(layout->token),
                "expected RGB, BGR, Grayscale or Grayscale16Half, in quotes");
      ports[port].color = *color;
    }
  }
}

std::vector<std::string> spell_port_attributes(const PortDescriptions& ports, bool has_scalars) {
  const std::string text_type = spell_type({DType::string}, has_scalars);
  std::vector<std::string> attributes;
  if (const std::string shapes = spell_flexible_shapes(ports, text_type); !shapes.empty())
    attributes.push_back("FlexibleShapeInformation = " + shapes);

  std::vector<std::string> defaults;
  std::vector<std::string> layouts;
  for (const auto& [name, port] : ports) {
    if (port.default_value) defaults.push_back(spell_entry(name, spell_real(*port.default_value)));
    if (port.color != ColorLayout::none)
      layouts.push_back(spell_entry(name, spell_string(color_name(port.color))));
  }
  const auto add = [&](std::string_view name, DType dtype,
                       const std::vector<std::string>& entries) {
    if (entries.empty()) return;
    attributes.push_back(fmt::format("{} = dict<{}, {}>({})", name, text_type,
                                     spell_type({dtype}, has_scalars), spell_dictionary(entries)));
  };
  add("InputDefaultValues", DType::fp32, defaults);
  add("ImageLayouts", DType::string, layouts);
  return attributes;
}

}  // namespace milane::formats

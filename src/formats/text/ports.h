#pragma once

// The attributes of a function that describe its ports. "ImageLayouts" is our own: Apple keeps
// that fact outside the text.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/description.h"
#include "formats/text/lexer.h"
#include "formats/text/literals.h"

namespace milane::formats {

/// The entries of a dictionary or tuple of pairs, each with a string first.
std::vector<std::pair<std::string, const Tree*>> entries_of(const Lexer& lexer, const Tree& tree);

/// Takes in one attribute of a function, if it is about the ports.
void read_port_attribute(const Lexer& lexer, std::string_view name, const Tree& value,
                         PortDescriptions& ports);

/// The attributes for these ports, each as "name = value". The keys are identifiers.
std::vector<std::string> spell_port_attributes(const PortDescriptions& ports, bool has_scalars);

}  // namespace milane::formats

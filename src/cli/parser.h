#pragma once

#include <optional>
#include <vector>

#include "cli/command.h"

namespace milane::cli {

/// A command's own options, then those that every command takes.
std::vector<Option> options_of(const Command& command);

struct Request {
  const Command* command;
  Arguments arguments;
};

/// Nothing, once help or the version has been printed. Throws for bad usage.
std::optional<Request> parse_command_line(int argc, const char* const* argv);

}  // namespace milane::cli

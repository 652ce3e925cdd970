#pragma once

#include <vector>

#include "cli/command.h"

namespace milane::cli {

/// In the order that `--help` lists them.
const std::vector<Command>& all_commands();

Command run_command();
Command completion_command();

}  // namespace milane::cli

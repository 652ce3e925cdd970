#pragma once

#include <vector>

#include "cli/command.h"

namespace milane::cli {

/// In the order that `--help` lists them.
const std::vector<Command>& all_commands();

Command run_command();
Command check_command();
Command compile_command();
Command estimate_command();
Command bench_command();
Command probe_command();
Command trace_command();
Command inspect_command();
Command convert_command();
Command generate_command();
Command tokenize_command();
Command train_command();
Command doctor_command();
Command cache_command();
Command compare_command();
Command completion_command();

}  // namespace milane::cli

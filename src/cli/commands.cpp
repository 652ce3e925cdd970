#include "cli/commands.h"

namespace milane::cli {

const std::vector<Command>& all_commands() {
  // clang-format off
  static const std::vector<Command> commands = {
      run_command(),
      check_command(),
      compile_command(),
      estimate_command(),
      bench_command(),
      probe_command(),
      trace_command(),
      inspect_command(),
      convert_command(),
      generate_command(),
      tokenize_command(),
      train_command(),
      doctor_command(),
      cache_command(),
      compare_command(),
      completion_command(),
  };
  // clang-format on
  return commands;
}

}  // namespace milane::cli

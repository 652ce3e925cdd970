// The only file that knows CLI11, which is slow to compile.

#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "cli/commands.h"
#include "milane/version.h"

namespace milane::cli {
namespace {

bool is_positional(const Option& option) { return !option.name.starts_with('-'); }

void declare_option(CLI::App& app, const Option& option) {
  if (!is_positional(option) && option.value.empty()) {
    app.add_flag(option.name)->description(option.help);
    return;
  }
  const std::string choices = option.choices.empty() ? "" : " (" + join(option.choices, ", ") + ")";
  CLI::Option* added = app.add_option(option.name)->description(option.help + choices);
  added->type_name(option.value)->required(option.required);
  if (option.repeated) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (option.repeated && is_positional(option)) added->expected(1, -1)->allow_extra_args();
}

void declare_commands(CLI::App& parent, const std::vector<Command>& commands) {
  parent.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App& app = *parent.add_subcommand(command.name, command.summary);
    app.footer("Example:\n  " + command.example);
    for (const Option& option : options_of(command)) declare_option(app, option);
    declare_commands(app, command.subcommands);
  }
}

void collect_values(const CLI::App& app, const Command& command, Arguments::Values& values) {
  for (const Option& option : options_of(command)) {
    for (const std::string& value : app.get_option(option.name)->results()) {
      if (!option.choices.empty() && std::ranges::count(option.choices, value) == 0) {
        fail("{} must be one of {}, not '{}'", option.name, join(option.choices, ", "), value);
      }
      values[option.name].push_back(value);
    }
  }
}

std::vector<std::string> names_of(const std::vector<Command>& commands) {
  std::vector<std::string> names;
  for (const Command& command : commands) names.push_back(command.name);
  return names;
}

Request request_of(const CLI::App& parent, const std::vector<Command>& commands,
                   Arguments::Values values) {
  if (parent.get_subcommands().empty()) {
    fail("name a command: {}; --help describes them", join(names_of(commands), ", "));
  }
  const CLI::App& app = *parent.get_subcommands()[0];
  const Command& command = *std::ranges::find(commands, app.get_name(), &Command::name);
  collect_values(app, command, values);
  if (command.run != nullptr && app.get_subcommands().empty()) {
    return {&command, Arguments(std::move(values))};
  }
  return request_of(app, command.subcommands, std::move(values));
}

}  // namespace

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.push_back({"--json", "", "Print the result as JSON"});
  options.push_back({.name = "--limit",
                     .value = "NAME=N",
                     .help = "Set a limit: ops, tensor-bytes, archive-bytes or loop-iterations",
                     .repeated = true});
  return options;
}

std::optional<Request> parse_command_line(int argc, const char* const* argv) {
  const std::vector<std::string> names = names_of(all_commands());
  if (argc > 1 && argv[1][0] != '-' && std::ranges::count(names, argv[1]) == 0) {
    fail("there is no command '{}'{}", argv[1], suggestion(argv[1], names));
  }
  CLI::App app("Checks, compiles, emulates and runs programs for the Apple Neural Engine.",
               "milane");
  app.set_version_flag("--version", fmt::format("milane {}", version()));
  app.footer("Example:\n  milane run model.mlpackage --device sim:m4");
  declare_commands(app, all_commands());
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& request) {
    print(fmt::format("{}\n", request.what()));
    return std::nullopt;
  } catch (const CLI::Success&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail("{}; --help shows the usage", error.what());
  }
  return request_of(app, all_commands(), {});
}

}  // namespace milane::cli

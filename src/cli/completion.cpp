#include <fmt/core.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/parser.h"

namespace milane::cli {
namespace {

// What may follow `command`: its subcommands, and its options and theirs.
std::vector<std::string> words_after(const Command& command) {
  std::vector<std::string> words;
  for (const Option& option : options_of(command)) {
    if (option.name.starts_with('-')) words.push_back(option.name);
  }
  for (const Command& subcommand : command.subcommands) {
    words.push_back(subcommand.name);
    for (const Option& option : subcommand.options) {
      if (option.name.starts_with('-')) words.push_back(option.name);
    }
  }
  return words;
}

std::string bash_script() {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : all_commands()) {
    names.push_back(command.name);
    for (const Option& option : options_of(command)) {
      if (option.value.empty() && option.choices.empty()) continue;
      cases +=
          fmt::format("    {}:{}) words='{}' ;;\n", command.name,
                      option.value.empty() ? command.name : option.name, join(option.choices, " "));
    }
    cases +=
        fmt::format("    {}:*) words='{}' ;;\n", command.name, join(words_after(command), " "));
  }
  return fmt::format(R"sh(_milane() {{
  local words='{}' word=${{COMP_WORDS[COMP_CWORD]}}
  [ "$COMP_CWORD" -gt 1 ] && case "${{COMP_WORDS[1]}}:${{COMP_WORDS[COMP_CWORD-1]}}" in
{}  esac
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _milane milane
)sh",
                     join(names, " "), cases);
}

std::string fish_script() {
  std::string script;
  for (const Command& command : all_commands()) {
    script += fmt::format("complete -c milane -f -n __fish_use_subcommand -a {}\n", command.name);
    script += fmt::format("complete -c milane -n '__fish_seen_subcommand_from {}' -a '{}'\n",
                          command.name, join(words_after(command), " "));
  }
  return script;
}

int print_completion(const Arguments& arguments) {
  const std::string shell = arguments.text("SHELL");
  std::string script = shell == "fish" ? fish_script() : bash_script();
  if (shell == "zsh") script.insert(0, "autoload -U +X bashcompinit && bashcompinit\n");
  Json json = json_report();
  json["script"] = script;
  print(arguments.json() ? dump(json) + "\n" : script);
  return 0;
}

}  // namespace

Command completion_command() {
  return {.name = "completion",
          .summary = "Print a script that completes commands and options in a shell",
          .example = "eval \"$(milane completion bash)\"",
          .options = {{.name = "SHELL",
                       .help = "The shell",
                       .required = true,
                       .choices = {"bash", "zsh", "fish"}}},
          .run = print_completion};
}

}  // namespace milane::cli

#pragma once

// A command is data: its options, an example, and a function. Parsing, `--help` and shell
// completion are all made from that.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace milane::cli {

struct Option {
  /// "--output" for an option; "MODEL" for a positional argument.
  std::string name;
  /// What `--help` calls an option's value, such as "FILE". Empty for a flag or a positional.
  std::string value;
  std::string help;
  bool required = false;
  bool repeated = false;             ///< A repeated positional takes all that follows "--" too.
  std::vector<std::string> choices;  ///< If any, nothing else is accepted.
};

/// What the user gave, by `Option::name`. A malformed value throws, naming the option.
class Arguments {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;
  explicit Arguments(Values values) : values_(std::move(values)) {}

  bool has(std::string_view name) const { return !all(name).empty(); }
  const std::vector<std::string>& all(std::string_view name) const;
  /// The values of a repeated option, each split at its commas.
  std::vector<std::string> list(std::string_view name) const;
  std::string text(std::string_view name, std::string_view fallback = {}) const;
  /// A whole number from `least` to `most`.
  std::int64_t integer(std::string_view name, std::int64_t fallback, std::int64_t least = 0,
                       std::int64_t most = INT32_MAX) const;
  /// A finite number.
  std::optional<double> real(std::string_view name) const;
  /// Every command takes `--json`.
  bool json() const { return has("--json"); }

 private:
  Values values_;
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Option> options;
  /// Returns the exit status. `main` reports an `Error` and exits with its kind.
  int (*run)(const Arguments& arguments) = nullptr;
  /// For a command that only groups others, as `probe` does.
  std::vector<Command> subcommands;
};

/// Results, to stdout at once, and made `printable`. Throws if stdout is closed or full.
void print(std::string_view text);
/// Progress and diagnostics, to stderr, made `printable`. Neither adds a newline.
void report(std::string_view text);
/// One line that the next call overwrites, shown only on a terminal. Empty text clears it.
void show_progress(std::string_view text);

/// Prints `result.json()` or `result.text()`, as the user asked.
template <typename Result>
void print_result(const Arguments& arguments, const Result& result) {
  print(arguments.json() ? result.json() + "\n" : result.text());
}

}  // namespace milane::cli

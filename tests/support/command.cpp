#include "support/command.h"

#include <sys/wait.h>

#include <cstdlib>

#include "base/file.h"
#include "base/text.h"

namespace milane::testing {
namespace {

std::string shell_word(const std::string& word) {
  return "'" + join(split(word, '\''), "'\\''") + "'";
}

}  // namespace

Outcome run_milane(const std::vector<std::string>& arguments,
                   const std::vector<std::string>& variables, const std::string& input) {
  const TemporaryFolder streams;
  write_file(streams / "in", input);
  std::string line = "env";
  for (const std::string& variable : variables) line += " " + shell_word(variable);
  line += " " + shell_word(build_folder() / "bin/milane");
  for (const std::string& argument : arguments) line += " " + shell_word(argument);
  line += " <" + shell_word(streams / "in") + " >" + shell_word(streams / "out") + " 2>" +
          shell_word(streams / "err");
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_text(streams / "out"), read_text(streams / "err")};
}

ScopedVariable::ScopedVariable(std::string name, const std::string& value)
    : name_(std::move(name)), before_(environment(name_.c_str()).value_or("")) {
  setenv(name_.c_str(), value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (before_.empty()) {
    unsetenv(name_.c_str());
  } else {
    setenv(name_.c_str(), before_.c_str(), 1);
  }
}

}  // namespace milane::testing

#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"

namespace milane::apple {

/// A user's command, which shares our terminal.
struct Foreground {
  std::vector<std::string> command;    ///< Its first word is looked for on the PATH.
  std::vector<std::string> variables;  ///< "NAME=value", on top of our own environment.
  bool to_stderr = false;              ///< Where its stdout goes.
};

/// Returns its status, or 128 plus the signal that ended it. Calls `meanwhile`, which must not
/// throw, every few milliseconds. As with `system`, Ctrl-C ends the command and not the caller.
int run_in_foreground(const Foreground& job, FunctionRef<void()> meanwhile);

}  // namespace milane::apple

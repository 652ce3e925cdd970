#pragma once

// Child processes, for calls that may crash or hang. Always by posix_spawn: Apple's frameworks do
// not survive a fork with no exec.

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace milane::apple {

/// How a child ended.
struct Ending {
  bool timed_out = false;
  int status = 0;
  int signal = 0;  ///< Not 0 if a signal ended it.

  bool succeeded() const { return !timed_out && status == 0 && signal == 0; }
  /// "crashed with signal 11", to follow a subject.
  std::string text() const;
};

/// A running child, with a line to its stdin and stdout. It is killed if it outlives this object.
class Child {
 public:
  /// `command[0]` is a path. `variables` are "NAME=value", on top of our own environment.
  explicit Child(const std::vector<std::string>& command,
                 const std::vector<std::string>& variables = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Lost if the child has ended.
  void write(std::string_view text) const;
  /// Without its newline. Nothing once the child's output has ended, or after `seconds`.
  std::optional<std::string> read_line(double seconds);
  /// Ends its input and waits for it, for at most `seconds`; then kills it.
  Ending finish(double seconds);

  /// What it has written to stdout that was not read yet, and to stderr.
  const std::string& output() const { return output_; }
  std::string errors() const;

 private:
  bool receive();
  bool has_ended(bool wait);

  TemporaryFolder folder_;
  pid_t process_ = 0;
  int socket_ = -1;
  bool output_ended_ = false;
  std::string output_;
  std::optional<Ending> ending_;
};

/// Our own environment, with `variables` in place of any of the same names.
std::vector<std::string> environment_with(const std::vector<std::string>& variables);
/// As `posix_spawn` takes them, with a null at the end. They point into `words`.
std::vector<char*> pointers_to(const std::vector<std::string>& words);

/// The file of the running program.
fs::path own_executable();

/// How to start the `milane` command: `MILANE_HELPER`, or what `set_helper_command` was given, or
/// the one that is installed beside this library. Empty if there is none; PATH is not searched.
std::vector<std::string> helper_command();

}  // namespace milane::apple

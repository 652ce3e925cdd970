#pragma once

// Work that is done in a child `milane`: the known-answer test, which may crash or hang, and the
// compiles that this process has no budget for. Requests and replies are lines of JSON.

#include <istream>
#include <string>
#include <string_view>
#include <vector>

#include "apple/child.h"
#include "base/json.h"
#include "devices/engine/driver.h"

namespace milane::devices::ane {

/// The argument that makes the `milane` command a helper.
inline constexpr std::string_view kHelperArgument = "--engine-helper";

/// A running helper. A task throws what it threw there, or else how the process ended.
class Helper {
 public:
  /// `command` is an `apple::helper_command` that is not empty.
  explicit Helper(std::vector<std::string> command);

  void test_known_answer(std::string_view route);
  /// Leaves the program where `Route::load_compiled` finds it.
  void compile(std::string_view route, const ProgramSource& source);
  bool is_alive() const { return is_alive_; }

 private:
  void ask(Json request, double seconds);

  apple::Child child_;
  bool is_alive_ = true;
};

/// The child's side: answers each request through `print` until they end.
void serve_as_helper(std::istream& requests, void (*print)(std::string_view));

/// The environment variable as a number of seconds, or `fallback` where it is not set.
double seconds_setting(const char* name, double fallback);

}  // namespace milane::devices::ane

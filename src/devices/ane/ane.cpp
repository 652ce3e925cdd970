#include "devices/ane/ane.h"

#include <mutex>

#include "apple/library.h"
#include "apple/system.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "devices/ane/driver.h"
#include "devices/ane/helper.h"
#include "devices/ane/known_answer.h"
#include "devices/ane/route.h"
#include "devices/ane/staging.h"
#include "milane/version.h"

namespace milane::devices::ane {
namespace {

constexpr int kOldestMacos = 15;

// The file that exists if the route has passed here. Its name says all, so it has no format.
fs::path record_of_pass(std::string_view route) {
  const apple::System system = apple::describe_system();
  Hasher key;
  key.add(version()).add(system.build).add(system.processor).add(apple::frameworks_identity());
  return store_folder() / fmt::format("passed-{}-{}", route, key.hex());
}

// With no usable cache, the test just runs each time.
bool has_passed(std::string_view route) {
  try {
    return fs::exists(record_of_pass(route));
  } catch (const std::exception&) {
    return false;
  }
}

void remember(std::string_view route, bool passed) {
  try {
    passed ? write_file(record_of_pass(route), "") : void(fs::remove(record_of_pass(route)));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): as above.
  }
}

}  // namespace

std::optional<std::string> why_no_engine() {
  if (!apple::has_frameworks()) return "this machine has no Neural Engine";
  const apple::System system = apple::describe_system();
  if (system.macos_major != 0 && system.macos_major < kOldestMacos)
    return fmt::format("the Neural Engine needs macOS {} or later, and this is {}", kOldestMacos,
                       system.os);
  try {
    const apple::EngineInfo engine = apple::describe_engine();
    if (engine.present) return std::nullopt;
    return fmt::format("this {}machine has no Neural Engine",
                       engine.virtual_machine ? "virtual " : "");
  } catch (const Error& error) {
    return error.what();
  }
}

std::optional<std::string> test_route(std::string_view route) {
  std::optional<std::string> reason;
  try {
    std::vector<std::string> command = apple::helper_command();
    command.empty() ? run_known_answer(route) : Helper(std::move(command)).test_known_answer(route);
  } catch (const Error& error) {
    reason = error.what();
  }
  remember(route, !reason);
  return reason;
}

std::shared_ptr<Driver> open(std::string_view route) {
  if (const auto reason = why_no_engine())
    fail_device("{}; emulate one with --device sim:m4", *reason);
  std::string reasons;
  for (const std::string_view candidate : kRoutes) {
    if (!route.empty() && route != candidate) continue;
    std::optional<std::string> reason;
    if (has_passed(candidate)) return make_driver(candidate);
    if (route.empty() && candidate == "e5rt" && apple::helper_command().empty()) {
      reason =
          "not tried: its signatures cannot be checked, and there is no helper process to risk; "
          "set MILANE_HELPER to the `milane` command, or ask for ane:e5rt";
    } else {
      reason = test_route(candidate);
    }
    if (!reason) return make_driver(candidate);
    reasons += fmt::format("\nane:{}: {}", candidate, *reason);
  }
  fail_device(
      "the Neural Engine failed its known-answer test; `milane doctor` tells more, and "
      "--device sim:m4 emulates one{}",
      reasons);
}

std::shared_ptr<Driver> open_if_working() {
  constexpr double kSecondsToNextTry = 60;
  static std::mutex mutex;
  static std::optional<Stopwatch> since_failure;
  if (!apple::has_frameworks()) return nullptr;
  const std::lock_guard lock(mutex);
  if (since_failure && since_failure->seconds() < kSecondsToNextTry) return nullptr;
  try {
    return open();
  } catch (const Error&) {
    since_failure.emplace();
    return nullptr;
  }
}

}  // namespace milane::devices::ane

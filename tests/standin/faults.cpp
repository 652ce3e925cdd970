// Injected faults and counters. Nothing here allocates while the faults stay the same, so that a
// test can count the library's allocations.

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "base/fail.h"
#include "base/text.h"
#include "core.h"

namespace {

struct Fault {
  std::string name;
  std::int64_t times_left = -1;  // Negative for always.
};

struct Faults {
  std::mutex mutex;
  std::string setting;
  std::map<std::string, Fault, std::less<>> by_place;
  std::map<std::string, long, std::less<>> counters;

  // "compile=timeout*2,client.load=silent".
  void follow_environment() {
    const char* text = std::getenv("MILANE_STANDIN_FAULT");
    if (setting == (text != nullptr ? text : "")) return;
    setting = text != nullptr ? text : "";
    by_place.clear();
    for (const std::string& entry : milane::split(setting, ',')) {
      const std::vector<std::string> sides = milane::split(entry, '=');
      if (sides.size() != 2) continue;
      const std::vector<std::string> parts = milane::split(sides[1], '*');
      by_place[sides[0]] = {parts.front(),
                            milane::parse_integer(parts.size() > 1 ? parts[1] : "").value_or(-1)};
    }
  }
};

// Never destroyed, since a program may be unloaded at exit.
Faults& faults() {
  static auto* const all = new Faults;
  return *all;
}

}  // namespace

const char* standin_fault(const char* place) {
  thread_local std::array<char, 128> name;
  const std::lock_guard lock(faults().mutex);
  faults().follow_environment();
  const auto found = faults().by_place.find(std::string_view(place));
  if (found == faults().by_place.end() || found->second.times_left == 0) return "";
  --found->second.times_left;
  name[found->second.name.copy(name.data(), name.size() - 1)] = 0;
  return name.data();
}

const char* standin_step_fault(const char* route, const char* step) {
  std::array<char, 64> place{};
  fmt::format_to_n(place.data(), place.size() - 1, "{}.{}", route, step);
  const char* fault = standin_fault(place.data());
  if (*fault == 0) fault = standin_fault(step);
  if (std::string_view(fault) == "crash") std::raise(SIGKILL);  // Leaves no core file.
  if (std::string_view(fault) == "hang") sleep(600);
  return fault;
}

long standin_count(const char* counter, long change) {
  const std::lock_guard lock(faults().mutex);
  auto found = faults().counters.find(std::string_view(counter));
  if (found == faults().counters.end()) found = faults().counters.emplace(counter, 0).first;
  return found->second += change;
}

#include <fmt/core.h>

#include "base/json.h"
#include "base/text.h"
#include "milane/cache.h"

namespace milane {

std::uint64_t CacheListing::bytes() const {
  std::uint64_t total = 0;
  for (const Entry& entry : entries) total += entry.bytes;
  return total;
}

std::string CacheListing::summary() const {
  return fmt::format("{}, {}, in {}", plural(std::ssize(entries), "program"),
                     format_bytes(static_cast<double>(bytes())), folder.string());
}

std::string CacheListing::text() const {
  constexpr double kSecondsInADay = 86400;
  std::vector<std::vector<std::string>> rows{{"key", "chip", "milane", "size", "days unused"}};
  for (const Entry& entry : entries) {
    rows.push_back({entry.key, entry.chip.empty() ? "(damaged or newer)" : entry.chip,
                    entry.version, format_bytes(static_cast<double>(entry.bytes)),
                    fmt::format("{:.1f}", entry.idle_seconds / kSecondsInADay)});
  }
  return (entries.empty() ? "" : format_table(rows)) + summary() + "\n";
}

std::string CacheListing::json() const {
  Json report = json_report();
  report["folder"] = folder.string();
  report["bytes"] = bytes();
  report["entries"] = Json::array();
  for (const Entry& entry : entries) {
    report["entries"].push_back({{"key", entry.key},
                                 {"chip", entry.chip},
                                 {"version", entry.version},
                                 {"bytes", entry.bytes},
                                 {"idle_seconds", entry.idle_seconds}});
  }
  return dump(report);
}

}  // namespace milane

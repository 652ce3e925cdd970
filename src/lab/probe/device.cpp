#include <optional>

#include "apple/system.h"
#include "base/fail.h"
#include "base/text.h"
#include "lab/probe/steps.h"

namespace milane {
namespace {

// Null where it fails, so that the other source still counts.
Json ask_about_device(DeviceProbe& probe, const char* step_name, const char* source,
                      double time_limit) {
  lab::Step step({step_name}, time_limit);
  try {
    if (std::optional<Json> answer = step.last_answer()) return std::move(*answer);
    probe.failures.push_back(fmt::format("{}: {}", source, step.failure()));
  } catch (const Error& error) {
    probe.failures.push_back(fmt::format("{}: {}", source, error.what()));
  }
  return nullptr;
}

void add_facts(DeviceProbe& probe, const std::string& source, const Json& facts) {
  for (const auto& [name, value] : facts.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : dump(value, -1);
    probe.facts.push_back({source, name, value.is_null() ? "not given" : text});
    // Both sources' names end so. What comes later wins.
    const std::optional<std::int64_t> number = parse_integer(text);
    if (name.find("ArchitectureType") != std::string::npos && value.is_string())
      probe.architecture = text;
    if (lowercase(name).ends_with("numanecores") && number) probe.cores = number;
    if (name.ends_with("BoardType") && number) probe.board = number;
  }
}

}  // namespace

DeviceProbe probe_device(const DeviceProbeOptions& options) {
  DeviceProbe probe{lab::this_mac("probe device")};
  const Json info = ask_about_device(probe, "device-info", "_ANEDeviceInfo", options.time_limit);
  add_facts(probe, "_ANEDeviceInfo", info);
  const Json engines = ask_about_device(probe, "registry", "IOKit", options.time_limit);
  for (std::size_t i = 0; i < engines.size(); ++i)
    add_facts(probe, fmt::format("IOKit engine {}", i), engines[i]);
  if (engines.is_array() && engines.empty())
    probe.failures.emplace_back("IOKit: the registry has no engine");
  if (!probe.architecture.empty())
    probe.target = apple::chip_for(probe.host.processor, probe.architecture);
  return probe;
}

std::string DeviceProbe::text() const {
  const auto known = [](const std::string& value) { return value.empty() ? "unknown" : value; };
  const auto counted = [](const std::optional<std::int64_t>& number) {
    return number ? std::to_string(*number) : "unknown";
  };
  std::string text = lab::host_line(host) + format_table({{"architecture", known(architecture)},
                                                          {"cores", counted(cores)},
                                                          {"board", counted(board)},
                                                          {"target", known(target)}});
  std::vector<lab::Words> rows;
  for (const Fact& fact : facts) rows.push_back({fact.source, fact.name, fact.value});
  if (!rows.empty()) text += "\n" + format_table(rows);
  for (const std::string& failure : failures) text += failure + "\n";
  return printable(text);
}

std::string DeviceProbe::json() const {
  Json report = lab::host_report(host);
  report.update({{"architecture", architecture},
                 {"cores", lab::or_null(cores)},
                 {"board", lab::or_null(board)},
                 {"target", target},
                 {"facts", Json::array()},
                 {"failures", failures}});
  for (const Fact& fact : facts)
    report["facts"].push_back(
        {{"source", fact.source}, {"name", fact.name}, {"value", fact.value}});
  return dump(report);
}

}  // namespace milane

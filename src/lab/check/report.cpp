#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/text.h"
#include "engine/chip.h"
#include "lab/placement.h"
#include "milane/check.h"

namespace milane {
namespace {

std::string target_text(const CheckResult::Target& target, bool is_prediction) {
  const engine::Chip& chip = engine::find_chip(target.name);
  std::string text = fmt::format("{} ({}{}): ", chip.name, chip.architecture(),
                                 target.inferred ? ", limits inferred" : "");
  if (!target.placement) return text + fmt::format("not placed: {}\n", trim(target.why_not_placed));
  return text +
         fmt::format("{}, {}\n", lab::placement_summary(*target.placement),
                     is_prediction ? "as a prediction of what Core ML does" : "once compiled") +
         lab::placement_details(*target.placement);
}

Json target_json(const CheckResult::Target& target, bool is_prediction) {
  Json json = {{"target", target.name}, {"inferred", target.inferred}, {"placement", nullptr}};
  if (!target.placement) {
    json["why_not_placed"] = target.why_not_placed;
    return json;
  }
  json["placement"] = lab::placement_json(*target.placement, is_prediction);
  return json;
}

Json group_json(const CheckResult::Group& group) {
  Json json = to_json(group.diagnostic);
  json["targets"] = group.targets;
  json["mended"] = group.mended;
  json["count"] = group.repeats.size() + 1;
  Json& repeats = json["repeats"] = Json::array();
  for (const Diagnostic& repeat : group.repeats) {
    repeats.push_back(
        {{"op", repeat.op}, {"location", to_json(repeat.location)}, {"message", repeat.message}});
  }
  return json;
}

}  // namespace

std::string CheckResult::diagnostics_text() const {
  std::string text;
  for (const Group& group : groups) {
    text += group.diagnostic.text();
    std::vector<std::string> places;
    for (const Diagnostic& repeat : group.repeats)
      places.push_back(lab::op_and_line(repeat.op, repeat.location));
    if (!places.empty()) text += fmt::format("  also: {}\n", lab::first_few(std::move(places)));
    if (targets.size() > 1 && !group.targets.empty())
      text += fmt::format("  targets: {}\n", join(group.targets, ", "));
  }
  return printable(text);
}

std::string CheckResult::summary_text() const {
  std::string text;
  for (const Target& target : targets) text += target_text(target, route == "coreml");
  std::array<int, 3> counts{};
  for (const Group& group : groups) ++counts.at(static_cast<std::size_t>(group.diagnostic.level));
  text += fmt::format("{}, {} and {} on the {} route", plural(counts[2], "error"),
                      plural(counts[1], "warning"), plural(counts[0], "note"), route);
  if (const auto mended = std::ranges::count(groups, true, &Group::mended); mended > 0)
    text += fmt::format("; `milane compile` mends {}", mended);
  text += passed() ? "\npassed\n" : fmt::format("\nfailed: {}\n", join(failures, "; "));
  return printable(text);
}

std::string CheckResult::json() const {
  Json report = json_report();
  report["passed"] = passed();
  report["failures"] = failures;
  report["route"] = route;
  report["diagnostics"] = Json::array();
  for (const Group& group : groups) report["diagnostics"].push_back(group_json(group));
  report["targets"] = Json::array();
  for (const Target& target : targets)
    report["targets"].push_back(target_json(target, route == "coreml"));
  return dump(report);
}

}  // namespace milane

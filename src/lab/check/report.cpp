#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/json.h"
#include "base/text.h"
#include "engine/chip.h"
#include "milane/check.h"

namespace milane {
namespace {

/// "a, b, c and 4 more".
std::string first_few(std::vector<std::string> names) {
  constexpr std::size_t kMost = 5;
  if (names.size() <= kMost) return join(names, ", ");
  const std::size_t more = names.size() - kMost;
  names.resize(kMost);
  return fmt::format("{} and {} more", join(names, ", "), more);
}

std::string op_and_line(const std::string& op, const Location& location) {
  return location.line > 0 ? fmt::format("{} (line {})", op, location.line) : op;
}

/// One line for the ops of a kind that share a reason.
std::string cpu_ops_text(const std::vector<Placement::CpuOp>& ops) {
  std::vector<std::pair<const Placement::CpuOp*, std::vector<std::string>>> lines;
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> places;
  for (const Placement::CpuOp& op : ops) {
    const auto [place, is_new] = places.try_emplace({op.kind, op.reason}, lines.size());
    if (is_new) lines.push_back({&op, {}});
    lines[place->second].second.push_back(op_and_line(op.name, op.location));
  }
  std::string text = ops.empty() ? "" : "  on the CPU:\n";
  for (const auto& [op, names] : lines)
    text += fmt::format("    {} {}: {}\n", op->kind, first_few(names), op->reason);
  return text;
}

std::string target_text(const CheckResult::Target& target, bool is_prediction) {
  const engine::Chip& chip = engine::find_chip(target.name);
  std::string text = fmt::format("{} ({}{}): ", chip.name, chip.architecture(),
                                 target.inferred ? ", limits inferred" : "");
  if (!target.placement) return text + fmt::format("not placed: {}\n", trim(target.why_not_placed));
  const Placement& placement = *target.placement;
  // Rounded down, so that 100% means all.
  text += fmt::format("{:.1f}% of the FLOPs on the engine, in {}, {}\n",
                      std::floor(placement.engine_share * 1000) / 10,
                      plural(std::ssize(placement.segments), "segment"),
                      is_prediction ? "as a prediction of what Core ML does" : "once compiled");
  std::vector<std::vector<std::string>> rows;
  for (const Placement::Segment& segment : placement.segments) {
    rows.push_back({fmt::format("  {}", rows.size() + 1), segment.on_engine ? "engine" : "CPU",
                    plural(segment.ops, "op"), "FLOPs: " + format_count(segment.flops)});
  }
  return text + format_table(rows) + cpu_ops_text(placement.cpu_ops);
}

Json placement_json(const Placement& placement, bool is_prediction) {
  Json segments = Json::array();
  for (const Placement::Segment& segment : placement.segments)
    segments.push_back(
        {{"on_engine", segment.on_engine}, {"ops", segment.ops}, {"flops", segment.flops}});
  Json cpu_ops = Json::array();
  for (const Placement::CpuOp& op : placement.cpu_ops) {
    cpu_ops.push_back({{"op", op.name},
                       {"kind", op.kind},
                       {"reason", op.reason},
                       {"location", to_json(op.location)}});
  }
  return {{"predicted", is_prediction},
          {"engine_share", placement.engine_share},
          {"segments", std::move(segments)},
          {"cpu_ops", std::move(cpu_ops)}};
}

Json target_json(const CheckResult::Target& target, bool is_prediction) {
  Json json = {{"target", target.name}, {"inferred", target.inferred}, {"placement", nullptr}};
  if (!target.placement) {
    json["why_not_placed"] = target.why_not_placed;
    return json;
  }
  json["placement"] = placement_json(*target.placement, is_prediction);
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
      places.push_back(op_and_line(repeat.op, repeat.location));
    if (!places.empty()) text += fmt::format("  also: {}\n", first_few(std::move(places)));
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

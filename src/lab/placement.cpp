#include "lab/placement.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "base/text.h"

namespace milane::lab {
namespace {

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

}  // namespace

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

std::string placement_summary(const Placement& placement) {
  // Rounded down, so that 100% means all.
  return fmt::format("{:.1f}% of the FLOPs on the engine, in {}",
                     std::floor(placement.engine_share * 1000) / 10,
                     plural(std::ssize(placement.segments), "segment"));
}

std::string placement_details(const Placement& placement) {
  std::vector<std::vector<std::string>> rows;
  for (const Placement::Segment& segment : placement.segments) {
    rows.push_back({fmt::format("  {}", rows.size() + 1), segment.on_engine ? "engine" : "CPU",
                    plural(segment.ops, "op"), "FLOPs: " + format_count(segment.flops)});
  }
  return format_table(rows) + cpu_ops_text(placement.cpu_ops);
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

}  // namespace milane::lab

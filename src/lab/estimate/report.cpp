#include <fmt/core.h>

#include <functional>
#include <map>

#include "base/json.h"
#include "base/text.h"
#include "milane/estimate.h"

namespace milane {
namespace {

std::string milliseconds_text(double ms) {
  return ms >= 100 ? fmt::format("{:.0f} ms", ms) : fmt::format("{:.3g} ms", ms);
}

std::string segments_table(const Estimate& estimate) {
  std::vector<std::vector<std::string>> rows{
      {"segment", "on", "time", "bound by", "FLOPs", "weights"}};
  for (const Estimate::Segment& segment : estimate.segments) {
    rows.push_back({std::to_string(rows.size()), segment.on_engine ? "engine" : "CPU",
                    milliseconds_text(segment.ms), segment.bound, format_count(segment.flops),
                    segment.on_engine ? format_bytes(segment.weight_bytes) : ""});
  }
  return format_table(rows);
}

std::string slowest_ops_table(const Estimate& estimate) {
  constexpr std::size_t kMost = 10;
  std::multimap<double, const Estimate::Op*, std::greater<>> ops;
  for (const Estimate::Segment& segment : estimate.segments)
    for (const Estimate::Op& op : segment.ops) ops.emplace(op.ms, &op);
  std::vector<std::vector<std::string>> rows{{"op", "kind", "time", "bound by", "line"}};
  for (const auto& [ms, op] : ops) {
    if (rows.size() > kMost) break;
    rows.push_back({op->name, op->kind, milliseconds_text(ms), op->bound,
                    op->location.line > 0 ? std::to_string(op->location.line) : ""});
  }
  if (ops.size() <= kMost) return format_table(rows);
  return format_table(rows) +
         fmt::format("and {} faster; --json has them all\n", ops.size() - kMost);
}

Json segment_json(const Estimate::Segment& segment) {
  Json ops = Json::array();
  for (const Estimate::Op& op : segment.ops) {
    ops.push_back({{"op", op.name},
                   {"kind", op.kind},
                   {"location", to_json(op.location)},
                   {"latency_ms", op.ms},
                   {"bound", op.bound}});
  }
  return {{"on_engine", segment.on_engine},
          {"latency_ms", segment.ms},
          {"bound", segment.bound},
          {"flops", segment.flops},
          {"weight_bytes", segment.weight_bytes},
          {"ops", std::move(ops)}};
}

}  // namespace

std::string Estimate::text() const {
  std::vector<std::string> settings;
  for (const auto& [name, value] : parameters)
    settings.push_back(fmt::format("{} {:.3g}", name, value));
  return printable(
      fmt::format("estimate for {}, {}: {} (likely {} to {}), bound by {}\nwith the host's copies: "
                  "{}\n\n{}\n{}\n"
                  "These times come from a cost model; nothing was measured. {}\n{}\n",
                  target, as_written ? "as written" : "as compiled", milliseconds_text(latency_ms),
                  milliseconds_text(low_ms), milliseconds_text(high_ms), bound,
                  milliseconds_text(with_copies_ms), segments_table(*this),
                  slowest_ops_table(*this), basis, join(settings, ", ")));
}

std::string Estimate::json() const {
  Json report = json_report();
  report["estimated"] = true;
  report["target"] = target;
  report["as_written"] = as_written;
  report["latency_ms"] = latency_ms;
  report["with_copies_ms"] = with_copies_ms;
  report["likely_range_ms"] = {low_ms, high_ms};
  report["bound"] = bound;
  report["basis"] = basis;
  report["timings"] = timings;
  for (const auto& [name, value] : parameters) report["parameters"][name] = value;
  report["segments"] = Json::array();
  for (const Segment& segment : segments) report["segments"].push_back(segment_json(segment));
  return dump(report);
}

}  // namespace milane

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/json.h"
#include "base/text.h"
#include "engine/cost/workload.h"
#include "lab/html.h"
#include "milane/bench.h"

namespace milane {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string provenance(const BenchResult& result) {
  if (result.estimated)
    return fmt::format("Estimated for {} by milane's cost model. Nothing was run or measured.",
                       result.chip);
  return fmt::format("Measured on the {} device{}, under {}. Each time is a median.", result.device,
                     result.chip == result.device ? "" : " of " + result.chip, result.os);
}

/// A row for each x, and a column for each series.
Rows experiment_rows(const BenchResult::Experiment& experiment) {
  Rows rows{{experiment.x_label}};
  std::map<double, std::vector<std::string>> cells;
  for (const BenchResult::Series& series : experiment.series) {
    rows[0].push_back(fmt::format("{} ({})", series.name, experiment.y_label));
    for (std::size_t i = 0; i < series.x.size(); ++i) {
      std::vector<std::string>& row = cells[series.x[i]];
      row.resize(experiment.series.size() + 1, "-");
      row[0] = fmt::format("{:.8g}", series.x[i]);
      const double y = series.y[i];
      row[rows[0].size() - 1] = y >= 100 ? fmt::format("{:.0f}", y) : fmt::format("{:.3g}", y);
    }
  }
  for (auto& [x, row] : cells) rows.push_back(std::move(row));
  return rows;
}

lab::Plot experiment_plot(const BenchResult::Experiment& experiment) {
  // Times span decades; rates are best seen from zero.
  lab::Plot plot{{experiment.x_label, true}, {experiment.y_label, experiment.y_label == "ms"}};
  for (const BenchResult::Series& series : experiment.series) {
    plot.series.push_back({series.name});
    for (std::size_t i = 0; i < series.x.size(); ++i)
      plot.series.back().points.push_back({series.x[i], series.y[i]});
  }
  return plot;
}

lab::Plot::Series roof(std::string name, double tflops, double gbps) {
  constexpr double kLeast = 0.1;
  constexpr double kMost = 10000;
  return {std::move(name),
          {{kLeast, kLeast * gbps / 1000}, {1000 * tflops / gbps, tflops}, {kMost, tflops}}};
}

lab::Plot roofline(const BenchResult& result) {
  lab::Plot::Series programs{
      result.chip + (result.estimated ? ", estimated" : ", measured"), {}, true};
  for (const BenchResult::Timing& timing : result.timings) {
    if (timing.precision != "fp16" || timing.workload == "relu") continue;
    programs.points.push_back({timing.flops / timing.bytes, timing.flops / timing.ms / 1e9,
                               timing.workload + " " + timing.shape_spec});
  }
  return {{"FLOP a byte of weights and ports", true},
          {"TFLOP/s", true},
          {programs, roof("M1, published", 12, 51), roof("M5 Pro, published", 19.6, 145)}};
}

}  // namespace

std::string BenchResult::text() const {
  std::string text = provenance(*this) + "\n";
  for (const Experiment& experiment : experiments) {
    text += fmt::format("\n{}: {}{}\n", experiment.name, experiment.title,
                        estimated ? " (estimated)" : "");
    if (!experiment.series.empty()) text += format_table(experiment_rows(experiment));
    for (const std::string& remark : experiment.remarks) text += remark + "\n";
  }
  return printable(text);
}

std::string BenchResult::json() const {
  Json report = json_report();
  report.update({{"device", device}, {"chip", chip}, {"os", os}, {"estimated", estimated}});
  report["experiments"] = Json::array();
  for (const Experiment& experiment : experiments) {
    Json lines = Json::array();
    for (const Series& line : experiment.series)
      lines.push_back(
          {{"name", line.name}, {"x", line.x}, {"y", line.y}, {"published", line.is_published}});
    report["experiments"].push_back({{"name", experiment.name},
                                     {"title", experiment.title},
                                     {"x_label", experiment.x_label},
                                     {"y_label", experiment.y_label},
                                     {"series", std::move(lines)},
                                     {"remarks", experiment.remarks}});
  }
  report["timings"] = Json::array();
  for (const Timing& timing : timings) {
    report["timings"].push_back({{"workload", timing.workload},
                                 {"shape_spec", timing.shape_spec},
                                 {"precision", timing.precision},
                                 {"latency_ms", timing.ms}});
  }
  return dump(report);
}

std::string BenchResult::csv() const {
  const std::string source =
      fmt::format("{} by milane bench on {}", estimated ? "estimated" : "measured", device);
  std::vector<engine::Timing> rows;
  for (const Timing& timing : timings)
    rows.push_back(
        {chip, os, {timing.workload, timing.shape_spec, timing.precision}, timing.ms, source});
  return engine::timings_csv(rows);
}

std::string BenchResult::html() const {
  const std::string_view label = estimated ? " (estimated)" : "";
  lab::Page page(fmt::format("milane bench: {}{}", device, label));
  page.paragraph(provenance(*this));
  page.heading(fmt::format("Roofline{}", label));
  page.paragraph(
      "Each dot is one fp16 program. The roofs are the published rates of streaming weights and of "
      "a chain of products, from chapters 9 and 12 of github.com/sbryngelson/ane-guide: 51 GB/s "
      "and "
      "12 TFLOP/s on M1, 145 GB/s and 19.6 TFLOP/s on M5 Pro. A dispatch took 0.23 and 0.11 ms "
      "there.");
  page.plot(roofline(*this));
  for (const Experiment& experiment : experiments) {
    page.heading(experiment.title + std::string(label));
    if (!experiment.series.empty()) {
      page.plot(experiment_plot(experiment));
      page.table(experiment_rows(experiment));
    }
    for (const std::string& remark : experiment.remarks) page.paragraph(remark);
  }
  return page.html();
}

}  // namespace milane

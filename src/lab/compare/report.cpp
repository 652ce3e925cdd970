// A comparison as text, as JSON and as a page.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "lab/html.h"
#include "milane/compare.h"

namespace milane {
namespace {

using Table = std::vector<std::vector<std::string>>;

constexpr std::size_t kWorstOpsInText = 5;
constexpr std::size_t kWorstOpsInPage = 15;
constexpr std::size_t kOpsInPage = 2000;
// Below this lies only the rounding of fp32.
constexpr double kPlotFloor = 1e-6;

std::string figure(double value) { return fmt::format("{:.3g}", value); }

std::string summary_of(const CompareResult& result) {
  std::string text = fmt::format("{} against {}", result.device, result.against);
  if (result.device != "cpu") {
    text += fmt::format(", {} route{}, {:.1f}% of FLOPs on the engine{}", result.route,
                        result.as_is ? " as is" : "", 100 * result.engine_share,
                        result.route == "coreml" ? " (predicted)" : "");
  }
  return text + (result.seeded ? ", seeded inputs" : "");
}

std::vector<std::string> remarks_on(const CompareResult& result) {
  std::vector<std::string> remarks;
  if (result.route == "coreml" && result.engine_share == 0 && result.device != "cpu") {
    remarks.emplace_back(
        "Core ML would likely leave the engine idle; --route direct compares the program as "
        "`milane compile` lowers it.");
  }
  if (!result.why_no_ops.empty())
    remarks.push_back("The ops were not compared: " + result.why_no_ops);
  return remarks;
}

std::string verdict_of(const CompareResult& result) {
  const auto failed = std::ranges::count_if(
      result.outputs, [](const CompareResult::Output& output) { return !output.mismatch.empty(); });
  const auto count = static_cast<std::int64_t>(result.outputs.size());
  if (failed == 0) return fmt::format("Match: {} within bounds.", plural(count, "output"));
  return fmt::format("Mismatch: {} of {} out of bounds.", failed, plural(count, "output"));
}

Table output_table(const CompareResult& result) {
  Table table{{"output", "shape", "max error", "relative error", "cosine", "verdict"}};
  for (const CompareResult::Output& output : result.outputs) {
    const Difference& difference = output.difference;
    table.push_back({output.name, to_string(output.shape), figure(difference.max_error),
                     figure(difference.relative_error), fmt::format("{:.6f}", difference.cosine),
                     output.mismatch.empty() ? "ok" : output.mismatch});
  }
  return table;
}

Table op_table(const CompareResult& result, const std::vector<std::size_t>& indices) {
  Table table{{"#", "op", "kind", "own error", "inherited", "total", "location"}};
  for (const std::size_t index : indices) {
    const CompareResult::Op& op = result.ops[index];
    table.push_back({std::to_string(index), op.name, op.kind, figure(op.own_error),
                     figure(op.inherited_error), figure(op.difference.relative_error),
                     fs::path(op.location.text()).filename().string()});
  }
  return table;
}

/// The ops with the largest error of their own.
std::vector<std::size_t> worst_ops(const CompareResult& result, std::size_t most) {
  std::vector<std::size_t> indices;
  for (std::size_t i = 0; i < result.ops.size(); ++i) {
    if (result.ops[i].own_error > 0) indices.push_back(i);
  }
  std::ranges::sort(indices, {},
                    [&](std::size_t i) { return std::pair(-result.ops[i].own_error, i); });
  indices.resize(std::min(most, indices.size()));
  return indices;
}

lab::Plot error_plot(const CompareResult& result) {
  lab::Plot plot{{"op, in program order"},
                 {"relative error", true},
                 {{"total error"}, {"the op's own error", {}, true}}};
  for (std::size_t i = 0; i < result.ops.size(); ++i) {
    const CompareResult::Op& op = result.ops[i];
    const auto x = static_cast<double>(i);
    plot.series[0].points.push_back({x, std::max(op.difference.relative_error, kPlotFloor)});
    if (op.own_error < kPlotFloor) continue;
    plot.series[1].points.push_back(
        {x, op.own_error, fmt::format("{} ({}): {}", op.name, op.kind, figure(op.own_error))});
  }
  for (const CompareResult::Origin& origin : result.origins) {
    plot.marks.push_back({static_cast<double>(origin.op), origin.kind});
  }
  return plot;
}

// JSON has no infinity: such an error is null.
Json with_difference(Json json, const Difference& difference) {
  json["max_error"] = difference.max_error;
  json["relative_error"] = difference.relative_error;
  json["cosine"] = difference.cosine;
  json["non_finite"] = difference.non_finite;
  return json;
}

}  // namespace

std::string CompareResult::text() const {
  std::string text = summary_of(*this) + "\n\n" + format_table(output_table(*this));
  for (const Origin& origin : origins) text += "\n" + origin.diagnostic.text();
  if (const auto worst = worst_ops(*this, kWorstOpsInText); !worst.empty()) {
    text +=
        "\nThe ops with the largest error of their own:\n" + format_table(op_table(*this, worst));
  }
  for (const std::string& remark : remarks_on(*this)) text += "\n" + remark + "\n";
  return printable(text + "\n" + verdict_of(*this) + "\n");
}

std::string CompareResult::json() const {
  Json json = json_report();
  json.update({{"passed", passed()},
               {"device", device},
               {"against", against},
               {"route", route},
               {"as_is", as_is},
               {"seeded", seeded},
               {"engine_share", engine_share}});
  for (const char* list : {"outputs", "origins", "ops"}) json[list] = Json::array();
  for (const Output& output : outputs) {
    json["outputs"].push_back(with_difference({{"name", output.name},
                                               {"shape", output.shape},
                                               {"passed", output.mismatch.empty()},
                                               {"mismatch", output.mismatch}},
                                              output.difference));
  }
  for (const Origin& origin : origins) {
    Json& entry = json["origins"].emplace_back(Json{{"kind", origin.kind}, {"index", origin.op}});
    entry.update(to_json(origin.diagnostic));
  }
  for (const Op& op : ops) {
    json["ops"].push_back(with_difference({{"name", op.name},
                                           {"kind", op.kind},
                                           {"location", to_json(op.location)},
                                           {"own_error", op.own_error},
                                           {"inherited_error", op.inherited_error}},
                                          op.difference));
  }
  if (!why_no_ops.empty()) json["why_no_ops"] = why_no_ops;
  return dump(json);
}

std::string CompareResult::html() const {
  lab::Page page("milane compare: " + model);
  page.paragraph(summary_of(*this) + ".");
  page.verdict(verdict_of(*this), passed());
  page.table(output_table(*this));
  for (const std::string& remark : remarks_on(*this)) page.paragraph(remark);
  if (!origins.empty()) page.heading("Where it begins");
  for (const Origin& origin : origins) page.code(origin.diagnostic.text());
  page.heading("Error along the program");
  page.plot(error_plot(*this));
  page.paragraph(
      "An op's own error is measured against the right answer for the operands that it had. An "
      "infinite error is drawn at the top edge, and the plot ends at 1e-06.");
  page.heading("The ops with the largest error of their own");
  page.table(op_table(*this, worst_ops(*this, kWorstOpsInPage)));
  std::vector<std::size_t> first(std::min(ops.size(), kOpsInPage));
  for (std::size_t i = 0; i < first.size(); ++i) first[i] = i;
  page.heading(first.size() < ops.size() ? fmt::format("The first {} ops", first.size())
                                         : "All ops");
  page.table(op_table(*this, first));
  return page.html();
}

}  // namespace milane

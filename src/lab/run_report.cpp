// How the result of `milane run` is shown.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/json.h"
#include "base/text.h"
#include "milane/run.h"

namespace milane {
namespace {

constexpr std::int64_t kMostValuesShown = 16;
constexpr std::size_t kMostLabelsShown = 5;

struct ValueRange {
  double low = INFINITY;
  double high = -INFINITY;
  std::int64_t nans = 0;

  bool empty() const { return low > high; }
};

ValueRange value_range(const Tensor& tensor) {
  ValueRange range;
  if (tensor.dtype() == DType::string) return range;
  const Tensor wide = tensor.to(DType::fp64);
  for (const double value : wide.values<double>()) {
    range.nans += std::isnan(value) ? 1 : 0;
    range.low = std::fmin(range.low, value);
    range.high = std::fmax(range.high, value);
  }
  return range;
}

std::string show_number(double value, DType dtype) {
  return is_float(dtype) ? fmt::format("{:.5g}", value) : fmt::format("{:.0f}", value);
}

std::string show_element(const Tensor& tensor, std::int64_t index) {
  if (tensor.dtype() == DType::string) return tensor.strings()[index];
  return show_number(tensor.at(index), tensor.dtype());
}

std::string show_range(const Tensor& tensor) {
  const ValueRange range = value_range(tensor);
  std::vector<std::string> parts;
  if (!range.empty())
    parts.push_back(show_number(range.low, tensor.dtype()) + " to " +
                    show_number(range.high, tensor.dtype()));
  if (range.nans > 0) parts.push_back(fmt::format("{} NaN", range.nans));
  return join(parts, ", ");
}

/// A classifier's likeliest classes, best first.
std::vector<std::int64_t> best_classes(const Port& port, const Tensor& tensor) {
  if (!port.labels || port.labels->size() != tensor.size()) return {};
  std::vector<double> scores = tensor.to_vector<double>();
  for (double& score : scores) score = std::isnan(score) ? -INFINITY : score;
  std::vector<std::int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](auto a, auto b) { return std::pair(scores[a], b) > std::pair(scores[b], a); });
  order.resize(std::min(order.size(), kMostLabelsShown));
  return order;
}

std::string show_values(const Port& port, const Tensor& tensor) {
  std::vector<std::string> parts;
  for (const std::int64_t i : best_classes(port, tensor))
    parts.push_back(show_element(*port.labels, i) + ": " + show_element(tensor, i));
  if (!parts.empty()) return join(parts, ", ");
  for (std::int64_t i = 0; i < tensor.size() && tensor.size() <= kMostValuesShown; ++i)
    parts.push_back(show_element(tensor, i));
  return join(parts, " ");
}

/// JSON has no infinities, so those are strings.
Json json_number(double value) {
  return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
}

Json json_element(const Tensor& tensor, std::int64_t index) {
  if (tensor.dtype() == DType::string) return tensor.strings()[index];
  const double value = tensor.at(index);
  return is_float(tensor.dtype()) || std::abs(value) > 0x1p53
             ? json_number(value)
             : Json(static_cast<std::int64_t>(value));
}

Json json_output(const Port& port, const Tensor& tensor) {
  const ValueRange range = value_range(tensor);
  Json json{{"name", port.name},
            {"dtype", name_of(tensor.dtype())},
            {"shape", tensor.shape()},
            {"min", range.empty() ? Json() : json_number(range.low)},
            {"max", range.empty() ? Json() : json_number(range.high)},
            {"nans", range.nans}};
  for (std::int64_t i = 0; i < tensor.size() && tensor.size() <= kMostValuesShown; ++i)
    json["values"].push_back(json_element(tensor, i));
  for (const std::int64_t i : best_classes(port, tensor))
    json["classes"].push_back(
        {{"label", json_element(*port.labels, i)}, {"probability", json_element(tensor, i)}});
  return json;
}

/// By nearest rank: the least, the 50th, 90th and 99th percentile, and the greatest.
std::vector<std::pair<const char*, double>> run_percentiles(std::vector<double> times) {
  std::vector<std::pair<const char*, double>> result;
  if (times.empty()) return result;
  std::sort(times.begin(), times.end());
  for (const auto& [name, percent] : {std::pair<const char*, std::size_t>{"min", 0},
                                      {"p50", 50},
                                      {"p90", 90},
                                      {"p99", 99},
                                      {"max", 100}})
    result.emplace_back(name,
                        times[std::max<std::size_t>((times.size() * percent + 99) / 100, 1) - 1]);
  return result;
}

std::string show_ms(double ms) {
  return fmt::format("{:.{}f} ms", ms, ms < 1 ? 3 : ms < 100 ? 2 : 0);
}

}  // namespace

std::string RunResult::text() const {
  std::string out = seeded ? "No --input was given, so the inputs are seeded random values.\n" : "";
  std::vector<std::vector<std::string>> rows{{"output", "type", "shape", "range", ""}};
  for (const Port& port : ports) {
    const Tensor& tensor = outputs.at(port.name);
    rows.push_back({port.name, std::string(name_of(tensor.dtype())), to_string(tensor.shape()),
                    show_range(tensor), show_values(port, tensor)});
    if (!rows.back().back().empty()) rows[0].back() = "values";
  }
  out += format_table(rows) + "device: " + device;
  if (device != "cpu")
    out += fmt::format(", {:.1f}% of the FLOPs on the engine", 100 * placement.engine_share);
  out += "\ntime: load " + show_ms(load_ms);
  if (run_ms.size() == 1) {
    out += ", run " + show_ms(run_ms[0]);
  } else {
    out += fmt::format(", {} runs", run_ms.size());
    for (const auto& [name, ms] : run_percentiles(run_ms))
      out += fmt::format(", {} {}", name, show_ms(ms));
  }
  return out + (device.starts_with("sim") ? " (the emulator's time, not the chip's)\n" : "\n");
}

std::string RunResult::json() const {
  Json report = json_report();
  report["device"] = device;
  report["engine_share"] = placement.engine_share;
  report["seeded_inputs"] = seeded;
  report["outputs"] = Json::array();
  for (const Port& port : ports)
    report["outputs"].push_back(json_output(port, outputs.at(port.name)));
  report["diagnostics"] = Json::array();
  for (const Diagnostic& warning : warnings) report["diagnostics"].push_back(to_json(warning));
  report["load_ms"] = load_ms;
  report["runs"] = run_ms.size();
  for (const auto& [name, ms] : run_percentiles(run_ms)) report["run_ms"][name] = ms;
  return dump(report);
}

}  // namespace milane

// A run, and the plan for one, as text, JSON and a page.

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "engine/chip.h"
#include "lab/html.h"
#include "milane/train.h"
#include "train/run/metrics.h"
#include "train/run/run.h"

namespace milane {
namespace {

using Rows = std::vector<std::vector<std::string>>;

double median_step_ms(const std::vector<TrainStep>& history) {
  std::vector<double> times;
  for (const TrainStep& step : history)
    if (step.step_ms > 0) times.push_back(step.step_ms);
  std::ranges::sort(times);
  return times.empty() ? 0 : times[times.size() / 2];
}

Rows summary_of(const TrainResult& run) {
  Rows rows{{"steps", fmt::format("{} of {}", run.history.size(), run.steps)},
            {"device",
             run.ranks > 1 ? fmt::format("{}, on {} ranks", run.device, run.ranks) : run.device},
            {"trained weights", format_count(static_cast<double>(run.parameters))}};
  const auto add_course = [&](const char* name, auto measure) {
    std::vector<double> values;
    for (const TrainStep& step : run.history)
      if (const double value = measure(step); !std::isnan(value)) values.push_back(value);
    if (!values.empty())
      rows.push_back({name, fmt::format("from {:.4f} to {:.4f}", values.front(), values.back())});
  };
  add_course("loss", [](const TrainStep& step) { return step.loss; });
  add_course("validation loss", [](const TrainStep& step) { return step.val_loss.value_or(NAN); });
  rows.push_back(
      {"median step", fmt::format("{:.1f} ms, measured on the host", median_step_ms(run.history))});
  if (run.dispatches > 0) {
    rows.push_back({"dispatches", fmt::format("{}, of which {} were repeats with other scales",
                                              run.dispatches, run.redone)});
    rows.push_back({"compiles", fmt::format("{}, of which {} came after the first step",
                                            run.compiles, run.compiles_after_first_step)});
  }
  return rows;
}

/// A long run is drawn as the means of its stretches, so that the page stays small.
lab::Plot::Series course_of(const char* name, const std::vector<TrainStep>& history,
                            double TrainStep::* field) {
  constexpr std::size_t kMostPoints = 1000;
  const std::size_t stretch = history.size() / kMostPoints + 1;
  lab::Plot::Series series{name};
  for (std::size_t first = 0; first < history.size(); first += stretch) {
    const std::size_t end = std::min(first + stretch, history.size());
    double sum = 0;
    for (std::size_t i = first; i < end; ++i) sum += history[i].*field;
    series.points.push_back({static_cast<double>(end), sum / static_cast<double>(end - first)});
  }
  return series;
}

std::string page_of(const std::string& model, const TrainResult& run) {
  lab::Page page("Training " + model);
  Rows summary = summary_of(run);
  summary.insert(summary.begin(), {"run", run.output.string()});
  page.table(summary);

  lab::Plot losses{{"step"}, {"loss"}, {course_of("training", run.history, &TrainStep::loss)}};
  lab::Plot::Series validation{.name = "validation", .dots = true};
  for (const TrainStep& step : run.history) {
    if (!step.val_loss) continue;
    validation.points.push_back({static_cast<double>(step.step), *step.val_loss,
                                 fmt::format("step {}: {:.4f}", step.step, *step.val_loss)});
  }
  if (!validation.points.empty()) losses.series.push_back(validation);
  page.heading("Loss");
  page.plot(losses);

  const auto add_plot = [&](const char* heading, const char* unit, double TrainStep::* field) {
    page.heading(heading);
    page.plot({{"step"}, {unit}, {course_of(unit, run.history, field)}});
  };
  add_plot("Gradient norm, before clipping", "norm", &TrainStep::grad_norm);
  add_plot("Learning rate", "rate", &TrainStep::lr);
  add_plot("Time of a step", "ms", &TrainStep::step_ms);
  return page.html();
}

}  // namespace

TrainResult train(const std::string& model, const TrainOptions& options) {
  return training::run(model, options, [&](const TrainResult& so_far) {
    write_file(options.output / "report.html", page_of(model, so_far));
  });
}

std::string TrainResult::text() const {
  return format_table(summary_of(*this)) +
         (finished()
              ? fmt::format("saved to {}\n", output.string())
              : fmt::format("stopped and saved to {}; carry on with --resume\n", output.string()));
}

std::string TrainResult::json() const {
  Json json = json_report();
  json.update({{"output", output.string()},
               {"device", device},
               {"ranks", ranks},
               {"parameters", parameters},
               {"steps", steps},
               {"finished", finished()},
               {"median_step_ms", median_step_ms(history)},
               {"compiles", compiles},
               {"compiles_after_first_step", compiles_after_first_step},
               {"dispatches", dispatches},
               {"redone", redone}});
  if (!history.empty()) json["last"] = training::to_json(history.back());
  return dump(json);
}

std::string TrainPlan::text() const {
  return fmt::format("One step of {} on {}\n", plural(tokens, "token"),
                     engine::find_chip(target).title()) +
         format_table(
             {{"weights", fmt::format("{}, of which {} are trained",
                                      format_count(static_cast<double>(parameters)),
                                      format_count(static_cast<double>(trained_parameters)))},
              {"memory", fmt::format("{}: {} on the host, {} in device buffers",
                                     format_bytes(host_bytes + device_bytes),
                                     format_bytes(host_bytes), format_bytes(device_bytes))},
              {"programs", std::to_string(programs)},
              {"dispatches", std::to_string(dispatches)},
              {"engine's share",
               fmt::format("{:.1f}% of {}FLOPs", 100 * engine_share, format_count(flops))},
              {"step time",
               fmt::format("{:.1f} ms, estimated: {:.1f} on the engine, {:.1f} on the host",
                           step_ms, engine_ms, host_ms)}});
}

std::string TrainPlan::json() const {
  Json json = json_report();
  json.update({{"target", target},
               {"parameters", parameters},
               {"trained_parameters", trained_parameters},
               {"tokens", tokens},
               {"memory_bytes", std::llround(host_bytes + device_bytes)},
               {"host_bytes", std::llround(host_bytes)},
               {"device_bytes", std::llround(device_bytes)},
               {"programs", programs},
               {"dispatches", dispatches},
               {"flops", flops},
               {"engine_share", engine_share},
               {"estimated_engine_ms", engine_ms},
               {"estimated_host_ms", host_ms},
               {"estimated_step_ms", step_ms}});
  return dump(json);
}

}  // namespace milane

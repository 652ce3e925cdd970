#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <thread>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "devices/open.h"
#include "engine/chip.h"
#include "lab/probe/steps.h"
#include "lab/samples/samples.h"

namespace milane {
namespace {

// Ten of fp16's steps: above what another rounding or table explains, and below any known fault.
constexpr double kAgreeingError = 0.01;

bool has_loaded(const OpProbe::Trial& trial) {
  return trial.outcome == "runs" || trial.outcome == "compiles";
}

std::string disagreement_of(const OpProbe::Trial& trial, const std::string& rule,
                            const Json& result) {
  const bool is_right = result.value("against_reference", 1.0) <= kAgreeingError;
  if (!has_loaded(trial)) {
    if (trial.expected == "refused" || trial.expected == "unsettled") return {};
    return fmt::format("the table says that it runs, but it {}{}: {}",
                       trial.outcome == "refused" ? "is " : "", trial.outcome, trial.detail);
  }
  if (trial.expected == "refused") {
    const char* how = trial.outcome == "compiles" ? ""
                      : is_right                  ? " and is right"
                                                  : " and is wrong";
    return fmt::format("{} says that it is refused, but it {}{}", rule, trial.outcome, how);
  }
  if (trial.expected == "wrong")
    return is_right ? fmt::format("{} says that it is wrong, but it is right", rule) : "";
  if (trial.error.value_or(0) <= kAgreeingError) return {};
  return fmt::format("it differs from sim, by a relative error of {:.2g}", *trial.error);
}

OpProbe::Trial try_sample(const std::string& name, const OpProbe& probe, double time_limit) {
  lab::Step step({"sample", name, probe.device, probe.target}, time_limit);
  const std::optional<Json> forecast = step.answer();
  if (!forecast) return {.name = name, .outcome = "skipped", .detail = step.failure()};
  if (forecast->contains("skipped"))
    return {.name = name, .outcome = "skipped", .detail = forecast->at("skipped")};

  std::optional<Json> result = step.last_answer();
  if (!result) result = {{"outcome", step.fate()}, {"detail", step.failure()}};
  OpProbe::Trial trial{name, forecast->at("expected"), result->at("outcome"),
                       result->value("detail", "")};
  if (result->contains("against_sim")) trial.error = result->at("against_sim").get<double>();
  trial.disagreement = disagreement_of(trial, forecast->at("rule"), *result);
  return trial;
}

// An op or a rule stands for all its programs.
lab::Words chosen_samples(const lab::Words& only) {
  lab::Words known;
  lab::Words chosen;
  for (const lab::Sample& sample : lab::all_samples()) {
    const std::string subject = sample.name.substr(0, sample.name.find('/'));
    known.insert(known.end(), {subject, sample.name});
    if (only.empty() ||
        std::ranges::count(only, subject) + std::ranges::count(only, sample.name) > 0)
      chosen.push_back(sample.name);
  }
  lab::check_choice(only, known, "op or rule");
  return chosen;
}

void rest(double seconds) {
  for (const Stopwatch clock; clock.seconds() < seconds; poll_interrupt())
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

}  // namespace

OpProbe probe_ops(const OpProbeOptions& options) {
  const lab::Words names = chosen_samples(options.only);
  if (options.device == "cpu" || options.device == "auto")
    fail("probe ops needs an engine to try: ane, one of its drivers, or a sim device");
  OpProbe probe{lab::this_host()};
  {
    const std::shared_ptr<devices::Driver> driver = devices::open_driver(options.device);
    probe.device = driver->name();
    probe.target = engine::find_chip(options.target.empty() ? driver->chip() : options.target).name;
  }
  const bool has_service = probe.device.starts_with("ane") && !probe.host.stand_ins;
  for (const std::string& name : names) {
    if (options.progress)
      options.progress(fmt::format("{} of {}: {}", probe.trials.size() + 1, names.size(), name));
    if (has_service && !probe.trials.empty() && !has_loaded(probe.trials.back()) &&
        probe.trials.back().outcome != "skipped") {
      rest(options.pause);
    }
    probe.trials.push_back(try_sample(name, probe, options.time_limit));
  }
  return probe;
}

std::int64_t OpProbe::disagreements() const {
  return std::ranges::count_if(trials,
                               [](const Trial& trial) { return !trial.disagreement.empty(); });
}

std::string OpProbe::text() const {
  std::map<std::string, int> outcomes;
  std::vector<lab::Words> unsettled;
  std::vector<lab::Words> skipped;
  std::vector<lab::Words> findings;
  for (const Trial& trial : trials) {
    ++outcomes[trial.outcome];
    if (trial.expected == "unsettled") unsettled.push_back({"  " + trial.name, trial.outcome});
    if (trial.outcome == "skipped") skipped.push_back({"  " + trial.name, trial.detail});
    if (!trial.disagreement.empty()) findings.push_back({"  " + trial.name, trial.disagreement});
  }
  lab::Words counts;
  for (const auto& [outcome, count] : outcomes)
    counts.push_back(fmt::format("{} {}", outcome, count));
  std::string text = lab::host_line(host);
  text += fmt::format("{} on {}, against the rules and the emulator of {}: {}\n",
                      plural(std::ssize(trials), "program"), device, target, join(counts, ", "));
  if (!skipped.empty()) text += "\nSkipped\n" + format_table(skipped);
  if (!unsettled.empty()) text += "\nWhere reports differ\n" + format_table(unsettled);
  text += "\n" + plural(disagreements(), "disagreement") + "\n" + format_table(findings);
  return printable(text);
}

std::string OpProbe::json() const {
  Json report = lab::host_report(host);
  report.update({{"device", device},
                 {"target", target},
                 {"disagreements", disagreements()},
                 {"trials", Json::array()}});
  for (const Trial& trial : trials) {
    report["trials"].push_back({{"name", trial.name},
                                {"expected", trial.expected},
                                {"outcome", trial.outcome},
                                {"detail", trial.detail},
                                {"error", lab::or_null(trial.error)},
                                {"disagreement", trial.disagreement}});
  }
  return dump(report);
}

}  // namespace milane

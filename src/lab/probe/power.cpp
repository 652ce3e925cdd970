#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "apple/probing/foreground.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "lab/probe/meter.h"

namespace milane {
namespace {

using Counter = PowerSample::Counter;

// One subscription gives the same counters, in the same order, at each reading.
void accumulate(PowerSample& total, const PowerSample& sample) {
  if (total.counters.empty()) {
    total = sample;
    return;
  }
  total.seconds += sample.seconds;
  const double weight = sample.seconds / total.seconds;
  for (std::size_t i = 0; i < std::min(total.counters.size(), sample.counters.size()); ++i) {
    Counter& sum = total.counters[i];
    const Counter& part = sample.counters[i];
    sum.value += part.value;
    for (std::size_t s = 0; s < std::min(sum.states.size(), part.states.size()); ++s)
      sum.states[s].share += weight * (part.states[s].share - sum.states[s].share);
  }
}

double traffic_of(const PowerSample& sample) {
  double bytes = 0;
  for (const Counter& counter : sample.counters)
    bytes += counter.kind == "traffic" ? counter.value : 0;
  return bytes;
}

/// Takes a reading at each interval. One that fails ends the readings, and keeps those before it.
class Recorder {
 public:
  Recorder(const PowerProbeOptions& options, PowerProbe& probe) : options_(options), probe_(probe) {
    keeping_failure([&] { meter_.emplace(options.time_limit); });
    since_ = {};
  }

  bool is_alive() const { return meter_.has_value(); }
  void read_if_due() {
    if (since_.seconds() >= options_.interval) read();
  }
  void read() {
    since_ = {};
    if (!is_alive()) return;
    keeping_failure([&] {
      probe_.samples.push_back(meter_->read());
      accumulate(probe_.total, probe_.samples.back());
      if (options_.on_sample) options_.on_sample(probe_.samples.back());
    });
  }

 private:
  void keeping_failure(FunctionRef<void()> action) {
    try {
      action();
    } catch (const Error& error) {
      probe_.remarks.emplace_back(error.what());
      meter_.reset();
    }
  }

  const PowerProbeOptions& options_;
  PowerProbe& probe_;
  std::optional<lab::Meter> meter_;
  Stopwatch since_;
};

// A dead counter must not pass for an engine that draws nothing.
void disown_still_energy(PowerProbe& probe) {
  if (probe.samples.empty() || lab::joules_of(probe.total, "ANE") > 0) return;
  if (traffic_of(probe.total) == 0) {
    probe.remarks.emplace_back("the engine was idle, or this system does not count for it");
    return;
  }
  probe.remarks.emplace_back(
      "the engine's energy is unavailable: its counter stood still under load, as on macOS 27");
  const auto is_dead = [](const Counter& one) { return one.kind == "energy" && one.value == 0; };
  std::erase_if(probe.total.counters, is_dead);
  for (PowerSample& sample : probe.samples) std::erase_if(sample.counters, is_dead);
}

std::string reading_of(const Counter& counter, double seconds) {
  if (counter.kind == "energy") return fmt::format("{:.3g} W", counter.value / seconds);
  if (counter.kind == "traffic") return format_bytes(counter.value / seconds) + "/s";
  if (counter.states.empty()) return fmt::format("{:.0f}", counter.value);
  lab::Words shares;
  for (const PowerSample::State& state : counter.states) {
    if (state.share > 0) shares.push_back(fmt::format("{} {:.0f}%", state.name, 100 * state.share));
  }
  return join(shares, " ");
}

}  // namespace

PowerProbe probe_power(const PowerProbeOptions& options) {
  if (!(options.interval > 0)) fail("the interval must be above 0 seconds");
  PowerProbe probe{lab::this_mac("probe power")};
  Recorder recorder(options, probe);
  if (options.command.empty()) {
    for (const Stopwatch clock; recorder.is_alive() && clock.seconds() < options.seconds;) {
      recorder.read_if_due();
      poll_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  } else {
    probe.status = apple::run_in_foreground({options.command, {}, options.command_to_stderr},
                                            [&] { recorder.read_if_due(); });
  }
  recorder.read();
  disown_still_energy(probe);
  return probe;
}

std::string PowerSample::text() const {
  lab::Words parts;
  for (const Counter& counter : counters) {
    if (counter.kind != "count" || counter.value != 0)
      parts.push_back(counter.name + " " + reading_of(counter, seconds));
  }
  return printable(join(parts, ", ")) + "\n";
}

std::string PowerProbe::text() const {
  std::vector<lab::Words> rows;
  for (const Counter& counter : total.counters) {
    rows.push_back({counter.kind, counter.name, reading_of(counter, total.seconds)});
    if (counter.kind == "energy") rows.back().push_back(fmt::format("{:.4g} J", counter.value));
    if (counter.kind == "traffic") rows.back().push_back(format_bytes(counter.value));
  }
  std::string text = lab::host_line(host);
  if (!rows.empty())
    text += fmt::format("The whole machine, over {:.3g} s\n", total.seconds) + format_table(rows);
  for (const std::string& remark : remarks) text += remark + "\n";
  return printable(text);
}

std::string PowerProbe::json() const {
  Json report = lab::host_report(host);
  report.update({{"total", lab::to_json(total)},
                 {"samples", Json::array()},
                 {"remarks", remarks},
                 {"status", status}});
  for (const PowerSample& sample : samples) report["samples"].push_back(lab::to_json(sample));
  return dump(report);
}

}  // namespace milane

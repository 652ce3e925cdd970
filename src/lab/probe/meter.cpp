#include "lab/probe/meter.h"

#include <csignal>
#include <cstdio>
#include <map>
#include <optional>

#include "apple/probing/io_report.h"
#include "base/fail.h"
#include "base/stopwatch.h"

namespace milane::lab {
namespace {

bool is_energy(const apple::Channel& channel) { return channel.group == "Energy Model"; }

bool is_metered(const apple::Channel& channel) {
  const std::string& name = channel.name;
  if (is_energy(channel)) {
    return name.starts_with("ANE") || name.starts_with("DRAM") || name.ends_with("CPU Energy") ||
           name == "GPU Energy";
  }
  // As a word, since other names hold PLANE and LANE.
  const bool is_engine = name.starts_with("ANE") || name.find("_ANE") != std::string::npos ||
                         name.find(" ANE") != std::string::npos;
  return is_engine && (channel.group == "AMC Stats" || channel.group == "SoC Stats");
}

PowerSample::Counter counter_of(const apple::Channel& channel) {
  static const std::map<std::string, double> kJoules{{"mJ", 1e-3}, {"uJ", 1e-6}, {"nJ", 1e-9}};
  PowerSample::Counter counter{"count", channel.name, static_cast<double>(channel.value)};
  if (!channel.states.empty()) {
    counter.kind = "residency";
    double ticks = 0;
    for (const auto& [state, time] : channel.states) ticks += static_cast<double>(time);
    for (const auto& [state, time] : channel.states)
      counter.states.push_back({state, ticks > 0 ? static_cast<double>(time) / ticks : 0});
  } else if (is_energy(channel) && kJoules.contains(channel.unit)) {
    counter.kind = "energy";
    counter.value *= kJoules.at(channel.unit);
  } else if (channel.group == "AMC Stats") {
    counter.kind = "traffic";
  }
  return counter;
}

}  // namespace

// Answers once when it is ready, and then once for each line that it is sent.
void meter_step(const Words& /*arguments*/, Answer answer) {
  // Ctrl-C is meant for the command that is measured. The parent still wants the last reading.
  std::signal(SIGINT, SIG_IGN);
  apple::Subscription subscription([](const apple::Channel& one) { return is_metered(one); });
  Stopwatch since;
  answer(Json::object());
  while (std::getchar() != EOF) {
    PowerSample sample;
    for (const apple::Channel& channel : subscription.read())
      sample.counters.push_back(counter_of(channel));
    sample.seconds = since.seconds();
    since = {};
    answer(to_json(sample));
  }
}

Meter::Meter(double time_limit) : step_({"meter"}, time_limit) { next_answer(); }

Json Meter::next_answer() {
  std::optional<Json> answer = step_.answer();
  if (!answer) fail_device("IOReport gave no reading: {}", step_.failure());
  return std::move(*answer);
}

PowerSample Meter::read() {
  step_.prompt();
  const Json answer = next_answer();
  PowerSample sample{answer.at("seconds")};
  for (const Json& counter : answer.at("counters")) {
    sample.counters.push_back({counter.at("kind"), counter.at("name"), counter.at("value")});
    for (const Json& state : counter.at("states"))
      sample.counters.back().states.push_back({state.at("name"), state.at("share")});
  }
  return sample;
}

double joules_of(const PowerSample& sample, std::string_view part) {
  double joules = 0;
  for (const PowerSample::Counter& counter : sample.counters) {
    // A chip of two dies puts the die first: "DIE_1_CPU Energy".
    if (counter.kind == "energy" && counter.name.find(part) != std::string::npos)
      joules += counter.value;
  }
  return joules;
}

Json to_json(const PowerSample& sample) {
  Json counters = Json::array();
  for (const PowerSample::Counter& counter : sample.counters) {
    Json states = Json::array();
    for (const PowerSample::State& state : counter.states)
      states.push_back({{"name", state.name}, {"share", state.share}});
    counters.push_back({{"kind", counter.kind},
                        {"name", counter.name},
                        {"value", counter.value},
                        {"states", std::move(states)}});
  }
  return {{"seconds", sample.seconds}, {"counters", std::move(counters)}};
}

}  // namespace milane::lab

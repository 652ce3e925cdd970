#include "lab/probe/steps.h"

#include <algorithm>
#include <array>

#include "apple/library.h"
#include "apple/probing/device_facts.h"
#include "apple/system.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "base/text.h"

namespace milane::lab {
namespace {

// Apple's frameworks print what they like, so an answer is a line that starts with this.
constexpr std::string_view kAnswerMark = "answer ";

struct StepDefinition {
  std::string_view name;
  std::size_t arguments;
  void (*run)(const Words&, Answer);
};

constexpr std::array<StepDefinition, 6> kSteps{{
    {"classes", 1, classes_step},
    {"device-info", 0, [](const Words&, Answer answer) { answer(apple::device_info_facts()); }},
    {"registry", 0, [](const Words&, Answer answer) { answer(apple::registry_facts()); }},
    {"feature", 1, feature_step},
    {"sample", 3, sample_step},
    {"meter", 0, meter_step},
}};

Words step_command(const Words& words) {
  Words command = apple::helper_command();
  if (command.empty()) {
    fail_device(
        "a probe runs in a child `milane`, and there is none beside this library; set "
        "MILANE_HELPER to its path");
  }
  command.insert(command.end(), {"probe", "step", "--"});
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

}  // namespace

void run_step(const Words& words, FunctionRef<void(std::string_view line)> print) {
  const auto step = std::ranges::find(kSteps, words.at(0), &StepDefinition::name);
  if (step == kSteps.end() || step->arguments != words.size() - 1)
    fail("there is no step '{}' with {}", words[0], plural(std::ssize(words) - 1, "argument"));
  const auto answer = [&](const Json& json) {
    // In ASCII, which passes through the console's escaping unchanged.
    print(fmt::format("\n{}{}\n", kAnswerMark,
                      json.dump(-1, ' ', true, Json::error_handler_t::replace)));
  };
  try {
    step->run({words.begin() + 1, words.end()}, answer);
  } catch (const Error& error) {
    answer({{"thrown", error.what()}, {"kind", error.kind()}});
    throw;
  }
}

Step::Step(const Words& words, double time_limit)
    : child_(step_command(words)), time_limit_(time_limit) {}

std::optional<Json> Step::answer() {
  const Stopwatch clock;
  while (const std::optional<std::string> line = child_.read_line(time_limit_ - clock.seconds())) {
    if (!line->starts_with(kAnswerMark)) continue;
    Json json = parse_json(line->substr(kAnswerMark.size()), "the answer of a probe");
    if (json.contains("thrown")) throw Error(json["kind"], json["thrown"].get<std::string>());
    return json;
  }
  ending_ = child_.finish(time_limit_ - clock.seconds());
  return std::nullopt;
}

std::optional<Json> Step::last_answer() {
  std::optional<Json> json = answer();
  if (json) child_.finish(time_limit_);
  return json;
}

std::string Step::failure() const {
  const Words lines = split(trim(child_.errors()), '\n');
  const bool is_silent = lines.empty() || lines.back().empty();
  return "it " + ending_.text() + (is_silent ? "" : ": " + lines.back());
}

ProbeHost this_host() {
  const apple::System system = apple::describe_system();
  return {system.os, system.build, system.processor, apple::stand_in_folder().has_value()};
}

ProbeHost this_mac(std::string_view what) {
  if (!apple::has_frameworks()) fail_device("{} needs a Mac with Apple silicon", what);
  return this_host();
}

std::string host_line(const ProbeHost& host) {
  return fmt::format("{} ({}) on {}{}\n", host.os, host.build, host.processor,
                     host.stand_ins ? ", with stand-in frameworks: not Apple's hardware" : "");
}

Json host_report(const ProbeHost& host) {
  Json report = json_report();
  report["host"] = {{"os", host.os},
                    {"build", host.build},
                    {"processor", host.processor},
                    {"stand_ins", host.stand_ins}};
  return report;
}

void check_choice(const Words& chosen, const Words& names, std::string_view what) {
  for (const std::string& name : chosen) {
    if (std::ranges::count(names, name) == 0)
      fail("there is no {} '{}'{}", what, name, suggestion(name, names));
  }
}

}  // namespace milane::lab

#include "milane/probe.h"

#include "base/fail.h"
#include "cli/commands.h"
#include "lab/probe/steps.h"

namespace milane::cli {
namespace {

double seconds_of(const Arguments& arguments, std::string_view name, double fallback) {
  const double seconds = arguments.real(name).value_or(fallback);
  if (seconds < 0 || (seconds == 0 && name != "--pause"))
    fail("{} needs a number of seconds above 0, not '{}'", name, arguments.text(name));
  return seconds;
}

template <typename Options>
Options with_time_limit(const Arguments& arguments, Options options) {
  options.time_limit = seconds_of(arguments, "--time-limit", options.time_limit);
  return options;
}

int list_classes(const Arguments& arguments) {
  ClassProbeOptions options{.diff = arguments.text("--diff")};
  options.framework = arguments.text("--framework", options.framework);
  print_result(arguments, probe_classes(with_time_limit(arguments, options)));
  return 0;
}

int describe_device(const Arguments& arguments) {
  print_result(arguments, probe_device(with_time_limit(arguments, DeviceProbeOptions())));
  return 0;
}

int try_features(const Arguments& arguments) {
  const FeatureProbeOptions options{.only = arguments.list("--only"), .progress = show_progress};
  print_result(arguments, probe_features(with_time_limit(arguments, options)));
  return 0;
}

int try_ops(const Arguments& arguments) {
  OpProbeOptions options{.device = arguments.text("--device", "ane"),
                         .target = arguments.text("--target"),
                         .only = arguments.list("--only"),
                         .progress = show_progress};
  options.pause = seconds_of(arguments, "--pause", options.pause);
  const OpProbe probe = probe_ops(with_time_limit(arguments, options));
  print_result(arguments, probe);
  return probe.disagreements() > 0 ? 1 : 0;
}

int watch_power(const Arguments& arguments) {
  PowerProbeOptions options{arguments.all("COMMAND"), arguments.json()};
  if (!options.command.empty() && arguments.has("--seconds"))
    fail("give a command or --seconds, not both");
  options.seconds = seconds_of(arguments, "--seconds", options.seconds);
  options.interval = seconds_of(arguments, "--interval", options.interval);
  if (options.command.empty())
    options.on_sample = [](const PowerSample& sample) { report(sample.text()); };
  const PowerProbe probe = probe_power(with_time_limit(arguments, options));
  print_result(arguments, probe);
  return probe.status;
}

int take_step(const Arguments& arguments) {
  lab::run_step(arguments.all("WORDS"), [](std::string_view line) { print(line); });
  return 0;
}

int trace_program(const Arguments& arguments) {
  TraceOptions options{.command = arguments.all("COMMAND"), .command_to_stderr = arguments.json()};
  options.output = arguments.text("--output", options.output.string());
  const TraceResult result = trace(options);
  // Without --json, stdout is the command's own.
  arguments.json() ? print_result(arguments, result) : report(result.text());
  return result.status;
}

}  // namespace

Command probe_command() {
  const Option limit{"--time-limit", "SECONDS", "When a child process counts as hung"};
  const auto only = [](const char* help) {
    return Option{.name = "--only", .value = "NAMES", .help = help, .repeated = true};
  };
  return {.name = "probe",
          .summary = "Ask a Mac about its Neural Engine: classes, device, features, ops or power",
          .example = "milane probe ops --json > ops.json",
          .subcommands = {
              {"classes",
               "List a framework's classes, methods and layer types",
               "milane probe classes --diff saved.json",
               {{"--framework", "NAME", "AppleNeuralEngine by default; ANECompiler, Espresso..."},
                {"--diff", "FILE", "Show what changed since this output of --json"},
                limit},
               list_classes},
              {"device",
               "Show the engine's architecture, cores and board",
               "milane probe device",
               {limit},
               describe_device},
              {"features",
               "Try chaining, shared events, statistics, real-time calls and the virtual client",
               "milane probe features --only chaining",
               {only("The features to try"), limit},
               try_features},
              {"ops",
               "Run a small program for each op and rule, and compare with the table and with sim",
               "milane probe ops --only erf,dim-limit",
               {{"--device", "DEVICE", "ane (the default), one of its drivers, or a sim device"},
                {"--target", "CHIP", "Whose rules to hold it to; by default its own"},
                only("The ops, rules or programs to try"),
                {"--pause", "SECONDS", "The rest after Apple's compiler fails; 15 by default"},
                limit},
               try_ops},
              {"power",
               "Show energy, memory traffic, power states and throttling, live or around a command",
               "milane probe power -- milane run model.mlpackage --repeat 1000",
               {{.name = "COMMAND", .help = "After --, a command to measure", .repeated = true},
                {"--seconds", "SECONDS", "How long to watch with no command; 10 by default"},
                {"--interval", "SECONDS", "The time between readings; 1 by default"},
                limit},
               watch_power},
              {"step",
               "Do what a probe does in a child, but in this process: for a debugger",
               "milane probe step feature chaining",
               {{.name = "WORDS",
                 .help = "The step and its arguments",
                 .required = true,
                 .repeated = true}},
               take_step}}};
}

Command trace_command() {
  return {.name = "trace",
          .summary = "Record a program's calls to the Neural Engine, for Perfetto",
          .example = "milane trace --output calls.json -- ./my-app",
          .options = {{.name = "COMMAND",
                       .help = "After --, the program and its arguments",
                       .required = true,
                       .repeated = true},
                      {"--output", "FILE", "For the trace; by default milane-trace.json"}},
          .run = trace_program};
}

}  // namespace milane::cli

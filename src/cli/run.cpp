#include "milane/run.h"

#include "cli/commands.h"

namespace milane::cli {
namespace {

int run_model(const Arguments& arguments) {
  const ModelOptions model{.device = arguments.text("--device", "auto"),
                           .function = arguments.text("--function"),
                           .threads = static_cast<int>(arguments.integer("--threads", 0, 0, 1024)),
                           .as_is = arguments.has("--as-is"),
                           .strict = arguments.has("--strict")};
  const RunOptions options{.model = model,
                           .inputs = arguments.all("--input"),
                           .output = arguments.text("--output"),
                           .trace = arguments.text("--trace"),
                           .repeat = static_cast<int>(arguments.integer("--repeat", 1, 1))};
  const RunResult result = run(arguments.text("MODEL"), options);
  for (const Diagnostic& warning : result.warnings) report(warning.text());
  print_result(arguments, result);
  return 0;
}

}  // namespace

Command run_command() {
  return {
      .name = "run",
      .summary = "Run a model, and print its outputs and the time",
      .example = "milane run examples/digits.mil --input examples/digits.png",
      .options =
          {
              {.name = "MODEL",
               .help = "An .mlpackage, .mlmodelc, .mlmodel, .mil or compiled folder",
               .required = true},
              {.name = "--input",
               .value = "FILE",
               .help = "X.npz, NAME=X.npy or NAME=X.png; without it, the inputs are seeded",
               .repeated = true},
              {.name = "--output", .value = "FILE", .help = "Write the outputs to this .npz file"},
              {.name = "--device",
               .value = "DEVICE",
               .help = "auto (the default), cpu, sim:m1 to sim:m6, or ane"},
              {.name = "--function",
               .value = "NAME",
               .help = "The function of a multifunction model"},
              {.name = "--repeat",
               .value = "N",
               .help = "Run N times, carrying state over, and print percentiles"},
              {.name = "--threads",
               .value = "N",
               .help = "The number of threads; by default, one a core"},
              {.name = "--as-is", .help = "Hand the program to the engine without rewriting it"},
              {.name = "--strict", .help = "Refuse a program that needs a CPU segment"},
              {.name = "--trace",
               .value = "FILE",
               .help = "Write the time of each op as JSON that Perfetto opens"},
          },
      .run = run_model};
}

}  // namespace milane::cli

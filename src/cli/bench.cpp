#include "milane/bench.h"

#include "base/file.h"
#include "cli/commands.h"

namespace milane::cli {
namespace {

int bench_device(const Arguments& arguments) {
  const BenchResult result =
      bench({.device = arguments.text("--device", "auto"),
             .threads = static_cast<int>(arguments.integer("--threads", 0, 0, 1024)),
             .only = arguments.list("--only"),
             .progress = show_progress});
  show_progress("");
  // The tables outlast a file that cannot be written, but JSON is one document: result or error.
  if (!arguments.json()) print_result(arguments, result);
  const std::string csv = arguments.text("--csv", "milane-bench.csv");
  const std::string page = arguments.text("--report", "milane-bench.html");
  write_file(csv, result.csv());
  write_file(page, result.html());
  if (arguments.json()) print_result(arguments, result);
  report("wrote " + csv + " and " + page + "\n");
  return 0;
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .summary = "Time programs of growing size on a device, and plot the results",
          .example = "milane bench --device sim:m4 --csv m4.csv --report m4.html",
          .options = {{.name = "--device",
                       .value = "DEVICE",
                       .help = "auto (the default), cpu, ane, or sim:m1 to sim:m6 for estimates"},
                      {.name = "--only",
                       .value = "NAMES",
                       .help = "The experiments to run, such as dispatch,depth",
                       .repeated = true},
                      {.name = "--csv",
                       .value = "FILE",
                       .help = "For the timings; by default milane-bench.csv"},
                      {.name = "--report",
                       .value = "FILE",
                       .help = "For the page; by default milane-bench.html"},
                      {.name = "--threads",
                       .value = "N",
                       .help = "The number of threads; by default, one a core"}},
          .run = bench_device};
}

}  // namespace milane::cli

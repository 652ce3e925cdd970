#include "milane/inspect.h"

#include "base/fail.h"
#include "cli/commands.h"

namespace milane::cli {
namespace {

int inspect_path(const Arguments& arguments) {
  const Inspection inspection = inspect(arguments.text("PATH"), {.diff = arguments.text("--diff")});
  print_result(arguments, inspection);
  if (inspection.fault().empty()) return 0;
  report("milane: " + inspection.fault() + "\n");
  return static_cast<int>(ErrorKind::invalid);
}

}  // namespace

Command inspect_command() {
  return {
      .name = "inspect",
      .summary = "Show what a model or a compiled program holds",
      .example = "milane inspect examples/digits.mil",
      .options = {{.name = "PATH",
                   .help =
                       "A model, a compiled folder, an .hwx, .ane or .e5 file, or a compile cache",
                   .required = true},
                  {.name = "--diff", .value = "OTHER", .help = "Show only what differs in OTHER"}},
      .run = inspect_path};
}

}  // namespace milane::cli

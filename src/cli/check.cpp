#include "milane/check.h"

#include "cli/commands.h"
#include "cli/options.h"

namespace milane::cli {
namespace {

int check_model(const Arguments& arguments) {
  const std::string fail_on = arguments.text("--fail-on", "error");
  const CheckResult result =
      check(arguments.text("MODEL"),
            {.targets = arguments.list("--target"),
             .route = arguments.text("--route"),
             .function = arguments.text("--function"),
             .shapes = shapes_of(arguments),
             .input_files = arguments.all("--input"),
             .fail_on = fail_on == "error"     ? Level::error
                        : fail_on == "warning" ? Level::warning
                                               : Level::note,
             .allow = arguments.list("--allow"),
             .min_engine_share = arguments.real("--min-engine-share").value_or(0)});
  if (!arguments.json()) report(result.diagnostics_text());
  print(arguments.json() ? result.json() + "\n" : result.summary_text());
  return result.passed() ? 0 : 1;
}

}  // namespace

Command check_command() {
  return {.name = "check",
          .summary = "Say whether a model will run on the Neural Engine, and if not, why",
          .example = "milane check examples/digits.mil --target m1,m4 --min-engine-share 0.9",
          .options = {model_option(),
                      {.name = "--target",
                       .value = "CHIPS",
                       .help = "Such as m1,m4-pro,a17; by default m1 and m5",
                       .repeated = true},
                      {.name = "--route",
                       .value = "ROUTE",
                       .help = "By default coreml for a Core ML bundle, and direct for a .mil",
                       .choices = {"direct", "coreml"}},
                      {.name = "--fail-on",
                       .value = "LEVEL",
                       .help = "The mildest level that exits 1; by default error",
                       .choices = {"error", "warning", "note"}},
                      {.name = "--allow",
                       .value = "RULE",
                       .help = "Leave this rule out",
                       .repeated = true},
                      {.name = "--min-engine-share",
                       .value = "SHARE",
                       .help = "Exit 1 if less of the FLOPs, from 0 to 1, run on the engine"},
                      {.name = "--input",
                       .value = "FILE",
                       .help = "X.npz or NAME=X.npy: real data for the rules that depend on values",
                       .repeated = true},
                      shape_option(),
                      function_option()},
          .run = check_model};
}

}  // namespace milane::cli

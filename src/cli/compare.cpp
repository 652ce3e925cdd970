#include "milane/compare.h"

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/options.h"

namespace milane::cli {
namespace {

int compare_model(const Arguments& arguments) {
  if (arguments.has("--against") && arguments.has("--expect")) {
    fail("give either --against or --expect, not both");
  }
  CompareOptions options{.route = arguments.text("--route"),
                         .function = arguments.text("--function"),
                         .as_is = arguments.has("--as-is"),
                         .threads = static_cast<int>(arguments.integer("--threads", 0, 0, 1024)),
                         .input_files = arguments.all("--input"),
                         .expected_file = arguments.text("--expect"),
                         .min_cosine = arguments.real("--min-cosine"),
                         .max_error = arguments.real("--max-error"),
                         .report = arguments.text("--report")};
  options.device = arguments.text("--device", options.device);
  options.against = arguments.text("--against", options.against);
  const CompareResult result = compare(arguments.text("MODEL"), options);
  print_result(arguments, result);
  return result.passed() ? 0 : 1;
}

}  // namespace

Command compare_command() {
  return {
      .name = "compare",
      .summary = "Compare a model's results on two devices, and find where an error begins",
      .example = "milane compare examples/digits.mil --device sim:m4 --input examples/digits.png",
      .options =
          {
              model_option(),
              {.name = "--device",
               .value = "DEVICE",
               .help = "The device to judge; by default, sim:m4"},
              {.name = "--against",
               .value = "DEVICE",
               .help = "The device that is right; by default, cpu"},
              {.name = "--expect",
               .value = "FILE",
               .help = "The right outputs instead, in an .npz or .npy file"},
              {.name = "--input",
               .value = "FILE",
               .help = "X.npz, NAME=X.npy or NAME=X.png; without it, the inputs are seeded",
               .repeated = true},
              {.name = "--route",
               .value = "ROUTE",
               .help = "By default, coreml for a Core ML bundle and direct for a .mil",
               .choices = {"direct", "coreml"}},
              {.name = "--min-cosine",
               .value = "C",
               .help = "The least cosine that each output may have"},
              {.name = "--max-error",
               .value = "E",
               .help = "The largest absolute error that any element may have"},
              {.name = "--as-is", .help = "Hand the program to the engine without rewriting it"},
              {.name = "--report",
               .value = "FILE",
               .help = "Write an HTML page with a plot of the error along the program"},
              function_option(),
              {.name = "--threads",
               .value = "N",
               .help = "The number of threads; by default, one a core"},
          },
      .run = compare_model};
}

}  // namespace milane::cli

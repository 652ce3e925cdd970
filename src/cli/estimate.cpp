#include "milane/estimate.h"

#include "cli/commands.h"
#include "cli/options.h"

namespace milane::cli {
namespace {

int estimate_model(const Arguments& arguments) {
  const EstimateOptions options{.target = arguments.text("--target"),
                                .function = arguments.text("--function"),
                                .shapes = shapes_of(arguments),
                                .calibration = arguments.text("--calibration"),
                                .from_published = arguments.has("--from-published")};
  print_result(arguments, estimate(arguments.text("MODEL"), options));
  return 0;
}

}  // namespace

Command estimate_command() {
  return {
      .name = "estimate",
      .summary = "Estimate a model's latency on a chip, and what bounds it",
      .example = "milane estimate examples/digits.mil --target m4-pro",
      .options = {model_option(),
                  {.name = "--target", .value = "CHIP", .help = "Such as m4-pro; by default m4"},
                  {.name = "--calibration",
                   .value = "FILE",
                   .help = "Fit the chip to a CSV of timings, such as `milane bench` writes"},
                  {.name = "--from-published",
                   .help = "Start from the published rates, not from our fit of them"},
                  shape_option(),
                  function_option()},
      .run = estimate_model};
}

}  // namespace milane::cli

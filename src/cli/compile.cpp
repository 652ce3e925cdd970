#include "milane/compile.h"

#include "cli/commands.h"
#include "cli/options.h"

namespace milane::cli {
namespace {

int compile_model(const Arguments& arguments) {
  const CompileOptions options{.target = arguments.text("--target", "m4"),
                               .output = arguments.text("--output"),
                               .function = arguments.text("--function"),
                               .quantize = arguments.text("--quantize"),
                               .shapes = shapes_of(arguments)};
  print_result(arguments, compile(arguments.text("MODEL"), options));
  return 0;
}

}  // namespace

Command compile_command() {
  return {
      .name = "compile",
      .summary = "Lower a model for a chip, into a folder of MIL that the engine accepts",
      .example = "milane compile examples/digits.mil --target m4 --output digits-m4",
      .options =
          {{.name = "MODEL",
            .help = "An .mlpackage, .mlmodelc, .mlmodel or .mil",
            .required = true},
           {.name = "--target", .value = "CHIP", .help = "Such as m1 or m4-pro; by default m4"},
           {.name = "--output", .value = "DIR", .help = "The folder to write", .required = true},
           {.name = "--quantize",
            .value = "TYPE",
            .help = "Store the large weights in 8 or 4 bits",
            .choices = {"int8", "int4"}},
           shape_option(),
           function_option()},
      .run = compile_model};
}

}  // namespace milane::cli

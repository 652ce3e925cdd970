#include "base/json.h"
#include "cli/commands.h"
#include "engine/compiled_folder.h"

namespace milane::cli {
namespace {

int convert_model(const Arguments& arguments) {
  const std::string output = arguments.text("OUTPUT");
  engine::load_program(arguments.text("MODEL")).save(output);
  Json json = json_report();
  json["output"] = output;
  print(arguments.json() ? dump(json) + "\n" : "wrote " + output + "\n");
  return 0;
}

}  // namespace

Command convert_command() {
  return {.name = "convert",
          .summary = "Save a model in another format, unchanged",
          .example = "milane convert examples/digits.mil digits.mlpackage",
          .options = {{.name = "MODEL", .help = "The model to read", .required = true},
                      {.name = "OUTPUT",
                       .help = "An .mlpackage, .mlmodelc, .mlmodel or .mil",
                       .required = true}},
          .run = convert_model};
}

}  // namespace milane::cli

#include "cli/options.h"

#include <optional>

#include "base/fail.h"
#include "base/text.h"

namespace milane::cli {

Option model_option() {
  return {.name = "MODEL",
          .help = "An .mlpackage, .mlmodelc, .mlmodel, .mil or compiled folder",
          .required = true};
}

Option function_option() {
  return {.name = "--function", .value = "NAME", .help = "The function of a multifunction model"};
}

Option shape_option() {
  return {.name = "--shape",
          .value = "NAME=SHAPE",
          .help = "The shape of a flexible input, such as image=1x3x224x224",
          .repeated = true};
}

NamedShapes shapes_of(const Arguments& arguments) {
  NamedShapes shapes;
  for (const std::string& setting : arguments.all("--shape")) {
    const std::size_t equals = setting.rfind('=');
    Shape shape;
    for (const std::string& axis : split(lowercase(setting.substr(equals + 1)), 'x')) {
      const std::optional<std::int64_t> length = parse_integer(axis);
      if (equals == std::string::npos || !length || *length < 0)
        fail("--shape needs NAME=1x3x224x224, not '{}'", setting);
      shape.push_back(*length);
    }
    shapes[setting.substr(0, equals)] = std::move(shape);
  }
  return shapes;
}

}  // namespace milane::cli

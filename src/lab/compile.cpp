#include "milane/compile.h"

#include "base/fail.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/compiled_folder.h"
#include "engine/lowering/lower.h"
#include "lab/placement.h"

namespace milane {
namespace {

double bytes_of_weights(const engine::Plan& plan) {
  double bytes = 0;
  for (const engine::Segment& segment : plan.segments) {
    for (const auto& value : segment.function->values) {
      if (value->data() != nullptr) bytes += static_cast<double>(value->data()->bytes().size());
    }
  }
  return bytes;
}

}  // namespace

CompileResult compile(const std::filesystem::path& model, const CompileOptions& options) {
  if (engine::is_compiled_folder(model)) {
    fail("{} is compiled already; compile the model that it was made from", model.string());
  }
  return compile(Program::load(model), options);
}

CompileResult compile(const Program& program, const CompileOptions& options) {
  const engine::Chip& chip = engine::find_chip(options.target);
  const engine::LowerOptions lowering{options.shapes,
                                      transforms::parse_quantization(options.quantize)};
  engine::check_replaceable(options.output);
  const engine::Plan plan =
      engine::lower(*program.module().function(options.function), chip, lowering);
  engine::write_compiled_folder(plan, options.output);
  return {chip.name, options.output, plan.placement, bytes_of_weights(plan)};
}

std::string CompileResult::text() const {
  return fmt::format("wrote {}, with {} of weights\n{}: {}\n{}", output.string(),
                     format_bytes(weight_bytes), target, lab::placement_summary(placement),
                     lab::placement_details(placement));
}

std::string CompileResult::json() const {
  Json report = json_report();
  report["target"] = target;
  report["output"] = output.string();
  report["weight_bytes"] = static_cast<std::int64_t>(weight_bytes);
  report["placement"] = lab::placement_json(placement);
  return dump(report);
}

}  // namespace milane

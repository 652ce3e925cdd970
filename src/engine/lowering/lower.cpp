#include "engine/lowering/lower.h"

#include <algorithm>

#include "engine/lowering/passes.h"
#include "transforms/fold.h"
#include "transforms/simplify.h"
#include "transforms/specialize.h"

namespace milane::engine {
namespace {

mil::FunctionPtr fix_shapes(const mil::Function& function, const NamedShapes& shapes) {
  const auto is_known = [](const auto& value) { return value->type.is_static(); };
  if (!shapes.empty() || !std::ranges::all_of(function.values, is_known)) {
    return transforms::specialize(function, shapes);
  }
  // It need not own the function, since the plan's segments are copies.
  return {mil::FunctionPtr(), &function};
}

mil::FunctionPtr fold_constants(mil::FunctionPtr function) {
  const auto reads_only_constants = [](const mil::Op* op) {
    bool all = !is_decoder(*op);
    mil::for_each_operand(*op, [&](const mil::Value& value) { all = all && value.constant; });
    return all || op->kind == "shape";
  };
  if (std::ranges::none_of(function->body.ops, reads_only_constants)) return function;
  return transforms::fold(*function);
}

mil::FunctionPtr legalize(mil::FunctionPtr function, const Chip& chip,
                          transforms::Quantization quantization) {
  function = resolve_lists(unroll(fold_constants(std::move(function))));
  function = fold_weights(to_half_precision(std::move(function)));
  if (quantization != transforms::Quantization::none) {
    function = transforms::quantize(*function, quantization);
  }
  // Rules match patterns, which a leftover cast or reshape would hide.
  return mend(transforms::simplify(use_known_forms(std::move(function))), chip);
}

}  // namespace

Plan lower(const mil::Function& function, const Chip& chip, const LowerOptions& options) {
  mil::FunctionPtr lowered = fix_shapes(function, options.shapes);
  Plan plan{.chip = chip.name,
            .inputs = mil::input_ports(*lowered),
            .outputs = mil::output_ports(*lowered),
            .states = mil::state_ports(*lowered)};

  std::vector<std::size_t> written;
  lowered = states_as_ports(std::move(lowered), written);
  const bool as_written =
      options.quantization == transforms::Quantization::none && is_legal(*lowered, chip);
  if (!as_written) lowered = legalize(std::move(lowered), chip, options.quantization);

  plan.output_tensors = partition(std::move(lowered), chip, plan);
  for (const Port& state : plan.states) plan.state_tensors.push_back(state.name);
  for (std::size_t i = 0; i < written.size(); ++i) {
    plan.state_tensors[written[i]] = plan.output_tensors[plan.outputs.size() + i];
  }
  plan.output_tensors.resize(plan.outputs.size());

  for (Segment& segment : plan.segments) {
    if (segment.on_engine && !as_written) segment.function = choose_layout(segment.function, chip);
  }
  return plan;
}

}  // namespace milane::engine

#include "lab/compare/sampler.h"

#include <fmt/core.h>

#include "engine/rules/match.h"
#include "mil/definition.h"
#include "mil/rewrite.h"

namespace milane::lab {
namespace {

// No name in MIL text has a colon.
std::string wanted_name(std::size_t id) { return fmt::format("wanted:{}", id); }
std::string given_name(std::size_t id) { return fmt::format("given:{}", id); }

bool can_widen(const mil::Op& op) {
  return engine::is_listed(op.definition->family,
                           "activation convolution elementwise linear normalization pool reduction "
                           "scatter_gather tensor_operation tensor_transformation");
}

/// Copies `op` with fp32 for each fp16 operand.
void copy_widened(const mil::Op& op, mil::Rewriter& r) {
  const auto wide = [&](const mil::Value& value) {
    if (value.dtype() != DType::fp16 || !value.type.is_tensor()) return r[value];
    return value.data() != nullptr ? r.b.constant(value.data()->to(DType::fp32))
                                   : r.b.cast(r[value], DType::fp32);
  };
  Operands changes;
  for (const mil::Argument& argument : op.arguments) {
    std::vector<Var> values;
    for (const mil::Value* value : argument.values) values.push_back(wide(*value));
    changes.emplace_back(argument.name, values.size() == 1 ? Operand(values[0]) : Operand(values));
  }
  r.replace(op, r.copy_with(op, changes));
}

/// Copies `op` with the types that it was declared with.
void copy_as_declared(const mil::Op& op, mil::Rewriter& r) {
  mil::for_each_operand(op, [&](const mil::Value& value) {
    if (r.has(value) && value.type.is_tensor()) r.map(value, r.b.cast(r[value], value.dtype()));
  });
  r.copy(op);
}

}  // namespace

Samples sample_by_outputs(const mil::Function& function, const ModelOptions& device, bool widen,
                          NamedTensors inputs, const ValueIds& wanted, const Samples& given) {
  if (wanted.empty()) return {};
  mil::Rewriter r(function);
  r.copy_inputs();
  NamedVars outputs;
  for (const mil::Op* op : function.body.ops) {
    if (outputs.size() == wanted.size()) break;
    r.b.draft().origin = mil::Draft::Origin{op->location, op->kind};
    widen&& can_widen(*op) ? copy_widened(*op, r) : copy_as_declared(*op, r);
    for (const mil::Value* result : op->results) {
      if (wanted.contains(result->id)) outputs.emplace_back(wanted_name(result->id), r[*result]);
      if (!given.contains(result->id)) continue;
      inputs[given_name(result->id)] = given.at(result->id);
      r.map(*result, r.b.input(given_name(result->id), result->dtype(), result->shape()));
    }
  }
  const Model model(r.b.build(outputs), device);
  const NamedTensors results = model.predict(inputs, model.make_state());
  Samples samples;
  for (const std::size_t id : wanted) samples[id] = results.at(wanted_name(id));
  return samples;
}

UnmendedRun::UnmendedRun(const mil::Function& function, const engine::Chip& chip, int threads,
                         const std::set<std::string>& on_cpu)
    : function_(function),
      findings_(engine::find_faults(function, chip)),
      arithmetic_(function, chip, findings_, ThreadPool::shared(threads),
                  [&](const mil::Op& op) { return !on_cpu.contains(op.name()); }) {}

NamedTensors UnmendedRun::outputs(const NamedTensors& inputs) {
  return interpreter::run(function_, inputs, arithmetic_.hooks());
}

Samples UnmendedRun::sample(const NamedTensors& inputs, const ValueIds& wanted) {
  Samples samples;
  interpreter::Hooks hooks = arithmetic_.hooks();
  hooks.observe = [&](const mil::Value& value, Tensor& tensor) {
    if (wanted.contains(value.id) && !arithmetic_.is_fused_away(value)) samples[value.id] = tensor;
  };
  interpreter::run(function_, inputs, hooks);
  return samples;
}

}  // namespace milane::lab

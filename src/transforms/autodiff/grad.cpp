#include "milane/grad.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "transforms/autodiff/autodiff.h"
#include "transforms/simplify.h"
#include "transforms/specialize.h"
#include "transforms/upgrade.h"

namespace milane {
namespace {

std::string only_output(const mil::Function& function) {
  std::vector<std::string> names;
  for (const mil::Value* output : function.body.outputs) names.push_back(output->name);
  if (names.size() != 1) fail("name the loss: the outputs are {}", join(names, ", "));
  return names[0];
}

std::vector<std::string> float_inputs(const mil::Function& function) {
  std::vector<std::string> names;
  for (const Port& port : mil::input_ports(function))
    if (is_float(port.dtype)) names.push_back(port.name);
  if (names.empty()) fail("the program has no float input; name the constants to differentiate");
  return names;
}

bool takes_as_weight(const mil::Op& op, std::string_view parameter) {
  constexpr std::array<std::string_view, 4> kWeights{"weight", "bias", "gamma", "beta"};
  if (op.kind == "matmul" || op.kind == "gather" || op.kind == "prelu") return true;
  const bool has_weights = op.kind == "linear" || op.kind == "conv" ||
                           op.kind == "conv_transpose" || op.kind.ends_with("_norm");
  return has_weights && std::ranges::count(kWeights, parameter) > 0;
}

}  // namespace

std::string gradient_name(std::string_view name) { return std::string(name) + "_grad"; }

Program grad(const Program& program, const GradOptions& options) {
  const mil::Function& source = *program.module().function(options.function);
  const transforms::AutodiffOptions wanted{
      .wrt = options.wrt.empty() ? float_inputs(source) : options.wrt,
      .losses = {options.loss.empty() ? only_output(source) : options.loss},
      .seeded = options.seeded};
  mil::FunctionPtr function = transforms::lift_constants(*transforms::upgrade(source), wanted.wrt);
  function = transforms::specialize(*function, options.shapes);
  return mil::make_program(transforms::simplify(*transforms::differentiate(*function, wanted)));
}

NamedTensors trainable_weights(const Program& program, std::string_view function) {
  NamedTensors weights;
  for (const mil::Op* op : program.module().function(function)->body.ops) {
    for (const mil::Argument& argument : op->arguments) {
      if (argument.values.size() != 1 || !takes_as_weight(*op, argument.name)) continue;
      const mil::Value& value = *argument.values[0];
      if (value.data() != nullptr && is_float(value.dtype()) && value.rank() > 0 &&
          !value.name.empty()) {
        weights[value.name] = value.data()->to(DType::fp32).clone();
      }
    }
  }
  return weights;
}

}  // namespace milane

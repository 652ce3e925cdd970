#include "engine/plan.h"

#include <algorithm>
#include <map>

#include "mil/rewrite.h"

namespace milane::engine {
namespace {

// What the host does between a tensor and a port.
Var convert_for_port(Builder& b, Var tensor, DType dtype, const Shape& shape) {
  if (!tensor.value().type.is_tensor()) return tensor;
  const Var converted = b.cast(tensor, dtype);
  return is_static(shape) && tensor.value().type.is_static() ? b.reshape(converted, shape)
                                                             : converted;
}

}  // namespace

mil::FunctionPtr join_segments(const Plan& plan) {
  Opset opset = plan.states.empty() ? Opset::ios15 : Opset::ios18;
  for (const Segment& segment : plan.segments) opset = std::max(opset, segment.function->opset);
  Builder b(opset);
  std::map<std::string, Var> tensors;
  for (const Port& port : plan.inputs) {
    tensors[port.name] = b.input(port.name, port.dtype, port.shape);
    b.draft().function().ports[port.name] = {.color = port.color,
                                             .default_value = port.default_value};
  }
  std::vector<Var> states;
  for (const Port& port : plan.states) {
    states.push_back(b.state(port.name, port.dtype, port.shape));
    tensors[port.name] = b.read_state(states.back());
  }
  for (const Segment& segment : plan.segments) {
    const mil::Block& body = segment.function->body;
    b.draft().origin = mil::Draft::Origin{segment.function->location, "port"};
    mil::Rewriter r(*segment.function, b);
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
      const mil::Value& port = *body.inputs[i];
      r.map(port, convert_for_port(b, tensors.at(segment.inputs[i]), port.dtype(), port.shape()));
    }
    r.apply(body, [](const mil::Op&, mil::Rewriter&) { return false; });
    for (std::size_t i = 0; i < body.outputs.size(); ++i)
      tensors[segment.outputs[i]] = r[*body.outputs[i]];
  }
  for (std::size_t i = 0; i < states.size(); ++i) {
    const Port& port = plan.states[i];
    if (plan.state_tensors[i] == port.name) continue;
    b.write_state(states[i],
                  convert_for_port(b, tensors.at(plan.state_tensors[i]), port.dtype, port.shape));
  }
  NamedVars outputs;
  for (const Port& port : plan.outputs) {
    // In one function, an output that has an input's name can only be that input.
    const bool is_input = std::ranges::count(plan.inputs, port.name, &Port::name) > 0;
    const Var tensor = tensors.at(is_input ? port.name : plan.output_tensors[outputs.size()]);
    outputs.emplace_back(port.name, convert_for_port(b, tensor, port.dtype, port.shape));
    if (port.color != ColorLayout::none) b.draft().function().ports[port.name].color = port.color;
  }
  return b.draft().finish(outputs);
}

}  // namespace milane::engine

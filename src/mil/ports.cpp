// A function's ports, as users see them.

#include "mil/ir.h"

namespace milane::mil {
namespace {

Port port_of(const Function& function, const Value& value) {
  Port port{value.name, value.dtype(), value.type.ranked ? value.shape() : Shape{kUnknown}};
  if (const auto found = function.ports.find(value.name); found != function.ports.end()) {
    port.flexible = found->second.flexible;
    port.color = found->second.color;
    port.default_value = found->second.default_value;
  }
  if (value.type.kind == Type::Kind::list) port.shape.insert(port.shape.begin(), kUnknown);
  if (value.type.kind == Type::Kind::dictionary) {
    const Op* maker = value.producer;
    while (maker != nullptr && maker->kind == "identity") maker = maker->input("x").producer;
    const Tensor* labels = maker != nullptr ? maker->constant("classes") : nullptr;
    if (labels != nullptr) port.labels = labels->reshaped({labels->size()});
    port.shape = {labels != nullptr ? labels->size() : kUnknown};
  }
  return port;
}

std::vector<Port> parameter_ports(const Function& function, bool states) {
  std::vector<Port> ports;
  for (const Value* value : function.body.inputs) {
    if (value->type.is_state() == states) ports.push_back(port_of(function, *value));
  }
  return ports;
}

}  // namespace

std::vector<Port> input_ports(const Function& function) { return parameter_ports(function, false); }

std::vector<Port> state_ports(const Function& function) { return parameter_ports(function, true); }

std::vector<Port> output_ports(const Function& function) {
  std::vector<Port> ports;
  for (const Value* value : function.body.outputs) ports.push_back(port_of(function, *value));
  return ports;
}

}  // namespace milane::mil

namespace milane {

std::vector<std::string> Program::functions() const {
  std::vector<std::string> names;
  for (const mil::FunctionPtr& function : module_->functions) names.push_back(function->name);
  return names;
}

std::vector<Port> Program::inputs(std::string_view function) const {
  return mil::input_ports(*module_->function(function));
}

std::vector<Port> Program::outputs(std::string_view function) const {
  return mil::output_ports(*module_->function(function));
}

std::vector<Port> Program::states(std::string_view function) const {
  return mil::state_ports(*module_->function(function));
}

}  // namespace milane

#include "transforms/specialize.h"

#include <algorithm>

#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"
#include "mil/rewrite.h"
#include "transforms/fold.h"
#include "transforms/simplify.h"

namespace milane::transforms {
namespace {

bool within(const Shape& shape, const FlexibleShape& flexible) {
  if (!flexible.enumerated.empty()) {
    return std::count(flexible.enumerated.begin(), flexible.enumerated.end(), shape) > 0;
  }
  for (std::size_t axis = 0; axis < flexible.ranges.size() && axis < shape.size(); ++axis) {
    const auto [least, most] = flexible.ranges[axis];
    if (shape[axis] < least || (most != kUnknown && shape[axis] > most)) return false;
  }
  return true;
}

std::string accepted_shapes(const Port& port) {
  std::vector<std::string> parts;
  if (port.flexible && !port.flexible->enumerated.empty()) {
    for (const Shape& shape : port.flexible->enumerated) parts.push_back(to_string(shape));
    return join(parts, " or ");
  }
  if (!port.flexible || port.flexible->ranges.empty()) return to_string(port.shape);
  for (const auto& [least, most] : port.flexible->ranges) {
    parts.push_back(least == most      ? std::to_string(least)
                    : most == kUnknown ? fmt::format("{} or more", least)
                                       : fmt::format("{} to {}", least, most));
  }
  return "[" + join(parts, ", ") + "]";
}

NamedShapes resolve_shapes(const mil::Function& function, NamedShapes shapes) {
  const std::vector<Port> ports = mil::input_ports(function);
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  for (const auto& [name, shape] : shapes) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) {
      fail("there is no input '{}' to give a shape; the inputs are {}", name, join(names, ", "));
    }
    check_shape(*port, shape);
  }
  for (const Port& port : ports) {
    if (!shapes.contains(port.name)) shapes[port.name] = default_shape(port);
  }
  return shapes;
}

// Computes what shapes are made from, and leaves weights alone.
struct FoldShapes {
  bool operator()(const mil::Op& op, mil::Rewriter& r) const {
    return fold_op(op, r, {.max_elements = 256}) || inline_constant_cond(op, r, *this);
  }
};

}  // namespace

Shape default_shape(const Port& port) {
  if (is_static(port.shape)) return port.shape;
  if (port.flexible && !port.flexible->default_shape.empty()) return port.flexible->default_shape;
  if (port.flexible && !port.flexible->enumerated.empty()) return port.flexible->enumerated[0];
  fail("input '{}' is {} and has no default shape; give it one, as in --shape {}=1x3x224x224",
       port.name, to_string(port.shape), port.name);
}

void check_shape(const Port& port, const Shape& shape) {
  if (!is_static(shape) || !compatible(port.shape, shape) ||
      (port.flexible && !within(shape, *port.flexible))) {
    fail("input '{}' has shape {}, but must be {}", port.name, to_string(shape),
         accepted_shapes(port));
  }
}

mil::FunctionPtr specialize(const mil::Function& function, const NamedShapes& shapes) {
  const NamedShapes resolved = resolve_shapes(function, shapes);
  mil::Rewriter r(function);
  for (const mil::Value* input : function.body.inputs) {
    mil::Type type = input->type;
    if (type.is_tensor()) type.shape = resolved.at(input->name);
    r.map(*input, r.b.draft().parameter(input->name, std::move(type)));
  }
  for (auto& [name, description] : r.b.draft().function().ports) description.flexible.reset();
  r.apply(function.body, FoldShapes{});
  return r.finish();
}

}  // namespace milane::transforms

#include "runtime/ports.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"
#include "transforms/specialize.h"

namespace milane::runtime {
namespace {

// A value that would wrap or saturate is far more likely a mistake than a wish.
Tensor convert_elements(const Port& port, const Tensor& given) {
  if ((given.dtype() == DType::string) != (port.dtype == DType::string)) {
    fail("the input '{}' must be {}, not {}", port.name, name_of(port.dtype),
         name_of(given.dtype()));
  }
  Tensor converted = given.to(port.dtype);
  if (given.dtype() == port.dtype || !is_integer(port.dtype)) return converted;
  const std::vector<double> before = given.to_vector<double>();
  const std::vector<double> after = converted.to_vector<double>();
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (std::trunc(before[i]) == after[i]) continue;
    fail("the input '{}' is {}, which cannot hold {}", port.name, name_of(port.dtype), before[i]);
  }
  return converted;
}

Tensor convert_input(const Port& port, Tensor given) {
  const bool port_is_single = port.shape.empty() || (port.shape.size() == 1 && port.shape[0] == 1);
  if (port_is_single && given.rank() <= 1 && given.size() == 1 && given.shape() != port.shape) {
    given = given.reshaped(port.shape);
  } else if (given.rank() == 0 && port.shape.size() == 1 && port.shape[0] == kUnknown) {
    given = given.reshaped({1});
  }
  require_shape(port, given.shape(), "input");
  return convert_elements(port, given);
}

}  // namespace

std::string describe(const std::vector<Port>& ports) {
  std::vector<std::string> parts;
  for (const Port& port : ports) {
    parts.push_back(
        fmt::format("{}: {} {}", port.name, name_of(port.dtype), to_string(port.shape)));
  }
  return parts.empty() ? "none" : join(parts, ", ");
}

std::optional<std::size_t> find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) return std::nullopt;
  return found - ports.begin();
}

std::size_t require_port(const std::vector<Port>& ports, std::string_view name,
                         std::string_view kind) {
  if (const auto index = find_port(ports, name)) return *index;
  fail("the model has no {} '{}'; it has {}", kind, name, describe(ports));
}

void require_shape(const Port& port, const Shape& shape, std::string_view kind) {
  if (!compatible(port.shape, shape)) {
    fail("the {} '{}' must have the shape {}, not {}", kind, port.name, to_string(port.shape),
         to_string(shape));
  }
  if (port.flexible && kind == "input") transforms::check_shape(port, shape);
}

std::vector<Tensor> convert_inputs(const std::vector<Port>& ports, const NamedTensors& inputs) {
  for (const auto& input : inputs) require_port(ports, input.first, "input");
  std::vector<Tensor> tensors;
  tensors.reserve(ports.size());
  for (const Port& port : ports) {
    if (const auto found = inputs.find(port.name); found != inputs.end()) {
      tensors.push_back(convert_input(port, found->second));
    } else if (port.default_value) {
      tensors.push_back(
          Tensor::full(port.dtype, transforms::default_shape(port), *port.default_value));
    } else {
      fail("the input '{}' is missing; the model takes {}", port.name, describe(ports));
    }
  }
  return tensors;
}

std::vector<Buffer> state_buffers(const std::vector<Port>& ports, const State& state) {
  if (!ports.empty() && state.buffers().empty()) {
    fail("the model has state ({}): pass one from make_state()", describe(ports));
  }
  std::vector<Buffer> buffers;
  for (const Port& port : ports) {
    buffers.push_back(state.buffer(port.name));
    require_shape(port, buffers.back().layout().shape, "state");
  }
  return buffers;
}

}  // namespace milane::runtime

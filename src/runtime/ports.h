#pragma once

// Matching what a user gives to the ports that a function has.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "milane/model.h"
#include "milane/port.h"

namespace milane::runtime {

/// "x: fp16 [1, 64], mask: int32 [1, ?]".
std::string describe(const std::vector<Port>& ports);

std::optional<std::size_t> find_port(const std::vector<Port>& ports, std::string_view name);

/// Throws, listing the ports, unless one has this name. `kind` is "input", "output" or "state".
std::size_t require_port(const std::vector<Port>& ports, std::string_view name,
                         std::string_view kind);

/// Throws unless the port accepts a tensor of this shape.
void require_shape(const Port& port, const Shape& shape, std::string_view kind);

/// A tensor for each port, in order, converted as Core ML does: any numeric type, a scalar for a
/// port of one element, and the default of an optional input.
std::vector<Tensor> convert_inputs(const std::vector<Port>& ports, const NamedTensors& inputs);

/// The buffers of `state` for these ports, in order. It may hold others, for other functions.
std::vector<Buffer> state_buffers(const std::vector<Port>& ports, const State& state);

}  // namespace milane::runtime

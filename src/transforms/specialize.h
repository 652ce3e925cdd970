#pragma once

#include "mil/ir.h"

namespace milane::transforms {

/// The shape that a flexible input has when the user names none. Throws if there is no default.
Shape default_shape(const Port& port);

/// Throws, naming what the port accepts, unless it accepts `shape`.
void check_shape(const Port& port, const Shape& shape);

/// The function for one shape of each input: that of `shapes`, or else the default. Every type is
/// inferred anew and whatever is computed from shapes alone becomes a constant, so only an axis
/// whose length depends on data stays unknown.
mil::FunctionPtr specialize(const mil::Function& function, const NamedShapes& shapes = {});

}  // namespace milane::transforms

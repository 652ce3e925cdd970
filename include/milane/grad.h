#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "milane/export.h"
#include "milane/program.h"
#include "milane/tensor.h"

namespace milane {

struct GradOptions {
  /// Inputs, or constants, which become inputs of the same name. Empty for every float input.
  std::vector<std::string> wrt;
  /// The output to differentiate; several elements count as their sum. Empty if there is only one.
  std::string loss;
  /// Take the gradient of `loss` itself as an input, named as `gradient_name` says: a
  /// vector-Jacobian product, for a loss that is computed elsewhere or that needs scaling.
  bool seeded = false;
  std::string function;  ///< Empty for the default one.
  NamedShapes shapes;    ///< For flexible inputs, if not their default.
};

/// "w_grad" for "w".
MILANE_API std::string gradient_name(std::string_view name);

/// An ordinary program with the outputs of `program` and then, under its `gradient_name`, the
/// gradient for each of `wrt`. Throws, naming the op, where the way from one of those to the loss
/// leads through an op that has no gradient rule.
MILANE_API Program grad(const Program& program, const GradOptions& options = {});

/// An fp32 copy of each named float constant that an op takes as a weight, bias, gain or table:
/// what to pass to `grad` and an optimizer to train a model whose weights are built in.
MILANE_API NamedTensors trainable_weights(const Program& program, std::string_view function = {});

}  // namespace milane

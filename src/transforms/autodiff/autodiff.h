#pragma once

#include <string>
#include <vector>

#include "mil/ir.h"

namespace milane::transforms {

struct AutodiffOptions {
  std::vector<std::string> wrt;     ///< Float inputs.
  std::vector<std::string> losses;  ///< Float outputs, whose elements are all summed.
  /// The gradient of each loss is an input, under its `gradient_name`, instead of ones.
  bool seeded = false;
  /// Kinds of op whose results count as constants.
  std::vector<std::string> detached;
};

/// Reverse mode: `function`, which is static and of ios17 or later, with one more output for each
/// of `wrt`. Throws for an op that lies on the way and has no rule.
mil::FunctionPtr differentiate(const mil::Function& function, const AutodiffOptions& options);

/// Makes an input of each constant that is named. An op that takes only constants there is spelled
/// out: `linear` as `matmul` and `add`, a norm's gain and bias as `mul` and `add`.
mil::FunctionPtr lift_constants(const mil::Function& function,
                                const std::vector<std::string>& names);

/// For each value, by id, whether it is computed from an input for which `is_source` holds.
std::vector<bool> dependents(const mil::Function& function,
                             FunctionRef<bool(const mil::Value&)> is_source);

}  // namespace milane::transforms

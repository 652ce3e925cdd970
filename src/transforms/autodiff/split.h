#pragma once

#include <string>
#include <vector>

#include "mil/ir.h"

namespace milane::transforms {

/// Each half has only the inputs that it reads.
struct Halves {
  /// The outputs that are not late, and then `handed_on`.
  mil::FunctionPtr early;
  /// The late outputs, from the inputs and `handed_on`.
  mil::FunctionPtr late;
  std::vector<std::string> handed_on;
};

/// Cuts a function that has no state in two, such as a forward and a backward pass. Of the values
/// that the late half needs, it is handed those that `hand_on` chooses, under `prefix` and a
/// number, and computes the rest itself, if need be again.
Halves split_function(const mil::Function& function, const std::vector<std::string>& late_outputs,
                      FunctionRef<bool(const mil::Value&)> hand_on, const std::string& prefix);

}  // namespace milane::transforms

#pragma once

// Looking into a program that a pass has made.

#include <string>
#include <vector>

#include "mil/ir.h"

namespace milane::testing {

inline mil::FunctionPtr function_of(const Program& program) { return program.module().function(); }

/// The kind of each op in order, nested ones included.
inline std::vector<std::string> kinds_of(const mil::Function& function) {
  std::vector<std::string> kinds;
  mil::for_each_op(function.body, [&](const mil::Op& op) { kinds.push_back(op.kind); });
  return kinds;
}

}  // namespace milane::testing

#pragma once

#include <cmath>
#include <string_view>
#include <vector>

#include "engine/numerics/arithmetic.h"
#include "engine/numerics/rounding.h"
#include "support/expect.h"

namespace milane::testing {

inline constexpr float kInf = engine::numerics::kInfinity;

/// The output "y", as `chip` computes it.
inline Tensor emulate(const Program& program, const NamedTensors& inputs, std::string_view chip) {
  const mil::Function& function = *program.module().function();
  const engine::Chip& target = engine::find_chip(chip);
  engine::numerics::Arithmetic arithmetic(function, target, engine::find_faults(function, target),
                                          ThreadPool::shared(2),
                                          [](const mil::Op&) { return true; });
  return interpreter::run(function, inputs, arithmetic.hooks()).at("y");
}

inline Tensor emulate(Builder& b, Var y, const NamedTensors& inputs, std::string_view chip = "m4") {
  return emulate(b.build({{"y", y}}), inputs, chip);
}

/// One op on `x`, with any other operands constant.
inline Tensor emulate(std::string_view kind, const Tensor& x, Operands operands = {},
                      std::string_view chip = "m4") {
  Builder b;
  operands.emplace_back("x", b.input("x", x.dtype(), x.shape()));
  return emulate(b, b.op(kind, operands), {{"x", x}}, chip);
}

/// The same for a vector of fp16 values.
inline std::vector<float> emulate_values(std::string_view kind, const std::vector<float>& x,
                                         const Operands& operands = {},
                                         std::string_view chip = "m4") {
  const Tensor input = halves({static_cast<std::int64_t>(x.size())}, x);
  return emulate(kind, input, operands, chip).to_vector<float>();
}

}  // namespace milane::testing

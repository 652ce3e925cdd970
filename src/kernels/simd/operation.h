#pragma once

#include <cstdint>

namespace milane::kernels::simd {

/// A function of one, two or three floats. Truth is 1 and falsehood 0.
enum class Operation : std::uint8_t {
  identity,
  abs,
  floor,
  ceil,
  sqrt,
  rsqrt,
  exp,
  log,
  sin,
  cos,
  tanh,
  erf,
  sigmoid,
  silu,
  gelu,
  gelu_tanh,
  round_to_half,
  add,
  subtract,
  multiply,
  divide,
  minimum,
  maximum,
  power,
  less,
  less_equal,
  equal,
  not_equal,
  select,  // the second operand where the first is not zero, else the third
  // These read or make the bits of an int32 in place of a float. Arithmetic wraps.
  from_integer,
  to_integer,  // truncates and saturates; NaN gives 0
  add_integers,
  subtract_integers,
  multiply_integers,
  minimum_integers,
  maximum_integers,
  less_integers,
  equal_integers,
};

/// An array of floats, or one float that stands for every element.
struct Operand {
  const float* data = nullptr;
  bool scalar = false;
};

/// out[i] = operation(operands[0][i], ...). `out` may be one of the operands.
void apply(Operation operation, const Operand* operands, float* out, std::int64_t count);

inline void apply_in_place(Operation operation, float* values, std::int64_t count) {
  const Operand operand{values};
  apply(operation, &operand, values, count);
}

}  // namespace milane::kernels::simd

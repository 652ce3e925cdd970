#pragma once

// One suite for every device, through the public interface only. On a Mac it runs on the engine.

#include <string>

#include "milane/model.h"
#include "support/expect.h"

namespace milane::testing {

class DeviceSuite : public ::testing::TestWithParam<std::string> {
 protected:
  static Model load(const Program& program) { return Model(program, {.device = GetParam()}); }
  static bool is_engine() { return GetParam() != "cpu"; }
};

/// y = x * scale + shift, in fp16. Small whole numbers are exact on every device.
Program affine_program(const Shape& shape, double scale, double shift);

/// Adds its input "x" to the state "total", and gives twice the new total as "y".
Program accumulator_program(const Shape& shape);

/// 0, 1, 2 and so on, modulo 100, put through `affine_program`'s formula.
Tensor counting(const Shape& shape, double scale = 1, double shift = 0);

}  // namespace milane::testing

#pragma once

// One suite for every device, through the public interface only. On a Mac it runs on the engine.

#include <string>

#include "milane/model.h"
#include "support/engine.h"
#include "support/expect.h"

namespace milane::testing {

class DeviceSuite : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam().starts_with("ane") && !engine_.has_engine())
      GTEST_SKIP() << "there is no engine, and no stand-in";
  }

  static Model load(const Program& program) { return Model(program, {.device = GetParam()}); }
  static bool is_engine() { return GetParam() != "cpu"; }

 private:
  EngineScope engine_;
};

/// y = x * scale + shift, in fp16. Small whole numbers are exact on every device.
Program affine_program(const Shape& shape, double scale, double shift);

/// Adds its input "x" to the state "total", and gives twice the new total as "y".
Program accumulator_program(const Shape& shape);

/// 0, 1, 2 and so on, modulo 100, put through `affine_program`'s formula.
Tensor counting(const Shape& shape, double scale = 1, double shift = 0);

}  // namespace milane::testing

#pragma once

// What every lowered program is held to.

#include <string>

#include "base/random.h"
#include "engine/lowering/lower.h"
#include "mil/draft.h"
#include "support/expect.h"
#include "support/programs.h"

namespace milane::testing {

/// Normal values that fp16 holds exactly, for each input of `program`.
NamedTensors normal_inputs(const Program& program, double deviation = 1);

/// No engine segment has an error, or a warning that it may be refused, and all ports are fp16.
::testing::AssertionResult passes_the_rules(const engine::Plan& plan, const engine::Chip& chip);

/// Each output is within `tolerance` times its greatest magnitude, or times 1 if that is less.
::testing::AssertionResult agree(const NamedTensors& actual, const NamedTensors& expected,
                                 double tolerance);

/// The outputs by the reference kernels.
NamedTensors run_reference(const Program& program, const NamedTensors& inputs);
NamedTensors run_reference(const engine::Plan& plan, const NamedTensors& inputs);

/// A builder with seeded weights, and the check that its program lowers well.
class LoweringTest : public ::testing::Test {
 protected:
  Var input(const Shape& shape, DType dtype = DType::fp16) {
    return b.input("x" + std::to_string(inputs_++), dtype, shape);
  }
  Var weight(const Shape& shape, double deviation = 0.25) {
    return b.constant(random.normal(DType::fp16, shape, deviation));
  }
  Program build(const std::vector<Var>& outputs);

  /// The program runs wholly on the emulated `chip`, and agrees with its reference kernels.
  void expect_on_engine(const Program& program, const std::string& chip, double tolerance = 4e-3,
                        const NamedTensors& inputs = {});

  Builder b;
  Random random{7};

 private:
  int inputs_ = 0;
};

}  // namespace milane::testing

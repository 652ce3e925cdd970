#pragma once

#include <string>
#include <vector>

#include "base/random.h"
#include "milane/builder.h"
#include "milane/model.h"
#include "support/expect.h"

namespace milane::testing {

/// A program on seeded inputs, to be run on `cpu` and by the reference kernels.
class Trial {
 public:
  explicit Trial(std::uint64_t seed = 1) : random(seed) {}

  Var input(Tensor value);
  Var input(const Shape& shape, DType dtype = DType::fp32) {
    return input(random.normal(dtype, shape));
  }
  /// Scaled so that a sum over all but its first axis has a deviation near 1.
  Var weight(const Shape& shape, DType dtype = DType::fp32);
  void output(Var value);

  /// Ends the program, and expects the reference's outputs and states on each SIMD target.
  void check(double tolerance = 2e-5);
  /// After `check`: the kind of each step that ran, such as "conv+relu".
  const std::vector<std::string>& steps() const { return steps_; }

  Builder b;
  Random random;

 private:
  NamedTensors inputs_;
  NamedVars outputs_;
  std::vector<std::string> steps_;
};

}  // namespace milane::testing

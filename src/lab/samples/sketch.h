#pragma once

#include "base/random.h"
#include "mil/ir.h"
#include "milane/builder.h"

namespace milane::lab {

/// A builder with short words for the parts of a small program.
class Sketch : public Builder {
 public:
  /// The most weights that a program to be run may have.
  static constexpr std::size_t kMostWeightBytes = std::size_t{64} << 20;

  /// A program that is only to be judged needs no data in its `stored` weights.
  explicit Sketch(bool is_to_run = false) : is_to_run_(is_to_run) {}

  /// The next input. To run it, give it numbers from -2 to 2.
  Var in(const Shape& shape, DType dtype = DType::fp16);
  /// From `low` to `low` + 1.
  Var near(double low, const Shape& shape = {1, 32});
  /// Random booleans.
  Var flags(const Shape& shape);

  Var full(Shape shape, double value);
  /// A constant in a weight file. Throws if it is to be run and is too large.
  Var stored(const Shape& shape, mil::BlobReference blob = {"w.bin", 64});
  Tensor bytes(Shape shape) { return random_.uniform(DType::int8, std::move(shape), -8, 8); }
  Var int8_weight();

  Var conv(Var x, Var weight) { return op("conv", {{"x", x}, {"weight", weight}}); }
  Var log(Var x) { return op("log", {{"x", x}, {"epsilon", 0.0}}); }
  Var pad(Var x, const Shape& amounts, const char* mode);
  Var attention(bool has_mask);
  /// An input plus a weight from each of `count` files.
  Var sum_of_files(int count);

  /// With one output.
  Program finish(Var y);

 private:
  bool is_to_run_;
  int inputs_ = 0;
  Random random_{1};
};

}  // namespace milane::lab

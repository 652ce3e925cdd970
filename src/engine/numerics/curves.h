#pragma once

// The engine's functions of one number. Most interpolate a table of 33 knots that the compiler
// puts in the program. Each takes an fp16 value that is not NaN, and leaves the last rounding out.

#include <array>
#include <cstdint>
#include <vector>

#include "engine/numerics/rounding.h"

namespace milane::engine::numerics {

/// A table as a compiled program holds it, in fp16 words: the two bounds, the results beyond them,
/// 33 knots, the slope and intercept of the left and of the right tail, and two mode fields.
using TableWords = std::array<std::uint16_t, 64>;

const TableWords& sigmoid_table();

namespace curves {

double sigmoid(double x);
double tanh(double x);
double gelu(double x);
double silu(double x);
double exp(double x);
double exp2(double x);
double log(double x);
double sqrt(double x);
double rsqrt(double x);
double inverse(double x);
/// That of the summing unit, which has no table in the program. For a positive, finite `x`.
double reciprocal_of_sum(double x);

/// 0 from where the exponential would overflow.
double softplus(double x);
/// Off by one from 1024, where adding a half rounds.
double faulty_round(double x);
/// Infinite above 4094, as after a gain of 16.
double overflow_by_gain(double x);

}  // namespace curves

/// A curve's result for each of the 65,536 bit patterns, made on first use.
template <double (*kCurve)(double)>
const Half* tabulated() {
  static const std::vector<Half> table = [] {
    std::vector<Half> results(1 << 16);
    for (std::size_t bits = 0; bits < results.size(); ++bits) {
      results[bits] = round_result(kCurve(read({static_cast<std::uint16_t>(bits)})));
    }
    return results;
  }();
  return table.data();
}

}  // namespace milane::engine::numerics

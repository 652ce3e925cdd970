// Functions that the engine lacks, from those that it has. `tan` and `mod` are not here: in fp16
// their formulas go wrong near each pole and each multiple.

#include <numbers>

#include "base/shape.h"
#include "engine/lowering/rewrites/forms.h"
#include "engine/lowering/rewrites/rewrites.h"
#include "mil/window.h"
#include "transforms/fold.h"

namespace milane::engine {
namespace {

constexpr double kPi = std::numbers::pi;

Var unary(std::string_view kind, Var x) { return builder_of(x).unary(kind, x); }

// By Horner's rule, the highest power first.
Var polynomial(Var x, const std::vector<double>& coefficients) {
  Var sum = x * coefficients[0] + coefficients[1];
  for (std::size_t i = 2; i < coefficients.size(); ++i) sum = sum * x + coefficients[i];
  return sum;
}

// Near zero a series keeps the bits that the closed form cancels.
Var odd_function(Var x, Var closed_form, double radius, double cubic, double quintic) {
  Builder b = builder_of(x);
  const Var series = x * polynomial(x * x, {quintic, cubic, 1});
  return b.select(b.binary("less", unary("abs", x), radius), series, closed_form);
}

// For x from 0 to 1, within 7e-5: Abramowitz and Stegun, 4.4.45.
Var positive_arccosine(Var x) {
  return unary("sqrt", 1.0 - x) * polynomial(x, {-0.0187293, 0.0742610, -0.2121144, 1.5707288});
}

Var arcsine(Var x) {
  const Var magnitude = kPi / 2 - positive_arccosine(unary("abs", x));
  return odd_function(x, magnitude * unary("sign", x), 0.4, 1.0 / 6, 0.084);
}

Var arccosine(Var x) {
  Builder b = builder_of(x);
  const Var angle = positive_arccosine(unary("abs", x));
  return b.select(b.binary("less", x, 0), kPi - angle, angle);
}

// exp(x) / 2, which stays finite for as long as sinh and cosh do.
Var half_exponential(Var x) {
  const Var root = unary("exp", x * 0.5);
  return root * 0.5 * root;
}

// Takes whole turns off an angle. 2 pi is split into powers of two, whose multiples are exact.
Var less_turns(Var x) {
  const Var turns = unary("floor", x * (1 / (2 * kPi)) + 0.5);
  for (const double part : {4.0, 2.0, 0.25, 0.03125, 2 * kPi - 6.28125}) x = x - turns * part;
  return x;
}

Var sine_or_cosine(const Site& at) {
  const double reach = at.ranges.quick(at.op.input("x")).magnitude();
  Var x = at["x"];
  // Past 1024 the count of turns is itself rounded, and some are left.
  if (reach > 1024) x = less_turns(x);
  if (reach > kPi) x = less_turns(x);
  if (at.op.kind == "cos") x = kPi / 2 - unary("abs", x);
  x = clipped(x, -kPi / 2, kPi / 2) * 2.0 - x;
  // Within 2e-4: Abramowitz and Stegun, 4.3.96.
  return x * polynomial(x * x, {0.00761, -0.16605, 1});
}

Var logic(const Site& at) {
  const Var x = transforms::as_constant(at.b.cast(at["x"], DType::fp16));
  const Var y = transforms::as_constant(at.b.cast(at["y"], DType::fp16));
  if (at.op.kind == "logical_xor") return at.b.binary("not_equal", x, y);
  const Var joined = at.b.binary(at.op.kind == "logical_and" ? "minimum" : "maximum", x, y);
  return at.b.binary("greater", joined, 0.5);
}

// Multiplies one half by the other, until one element is left.
Var product_by_halves(const Site& at) {
  Var x = at["x"];
  for (const int axis : mil::reduction_axes(at.op)) {
    while (x.dim(axis) > 1) {
      if (x.dim(axis) % 2 != 0) x = padded(x, axis, {.after = 1}, 1);
      const std::int64_t half = x.dim(axis) / 2;
      x = take(x, axis, 0, half) * take(x, axis, half, half);
    }
  }
  return reshaped(x, at.shape());
}

Var triangular_sum(const Site& at) {
  constexpr std::int64_t kLongest = 2048;  // The matrix is then 8 MB.
  const std::int64_t axis = at.op.integer("axis");
  const std::int64_t n = at["x"].dim(axis);
  if (n > kLongest) return {};
  const bool reverse = at.op.flag("reverse");
  const bool inclusive = !at.op.flag("exclusive");
  std::vector<float> ones(n * n);
  for (std::int64_t sum = 0; sum < n; ++sum) {
    for (std::int64_t term = 0; term < n; ++term) {
      ones[sum * n + term] = (term == sum ? inclusive : (term > sum) == reverse) ? 1 : 0;
    }
  }
  const Var matrix = at.b.constant(Tensor::from({n, n}, ones).to(DType::fp16), "triangle");
  const Var x = swap_axes(at["x"], axis, -1);
  const Var sums = at.b.matmul(x.rank() == 1 ? with_unit_axis(x, 0) : x, matrix, false, true);
  return swap_axes(reshaped(sums, x.shape()), axis, -1);
}

// On the engine an infinity times 0 is 0, so a mask does as well as a choice.
Var band(const Site& at) {
  const std::int64_t rows = at["x"].dim(-2);
  const std::int64_t columns = at["x"].dim(-1);
  const Var ones = at.b.constant(Tensor::full(DType::fp16, {rows, columns}, 1));
  return at["x"] * transforms::as_constant(at.with({{"x", ones}}));
}

}  // namespace

Replacement decompose_arithmetic(const Site& at) {
  const std::string& kind = at.op.kind;
  if (kind.starts_with("logical_")) return logic(at);
  const Var x = at["x"];
  if (!x || x.dtype() != DType::fp16) return {};
  if (kind == "sin" || kind == "cos") return sine_or_cosine(at);
  if (kind == "asin") return arcsine(x);
  if (kind == "acos") return arccosine(x);
  if (kind == "sinh" || kind == "cosh") {
    const Var rising = half_exponential(x);
    const Var falling = half_exponential(x * -1.0);
    return kind == "cosh" ? rising + falling
                          : odd_function(x, rising - falling, 1, 1.0 / 6, 0.0085);
  }
  if (kind == "atanh") {
    const Var above = unary("log", 1.0 + x);
    return odd_function(x, (above - unary("log", 1.0 - x)) * 0.5, 0.3, 1.0 / 3, 0.21);
  }
  if (kind == "reduce_prod") return product_by_halves(at);
  if (kind == "cumsum") return triangular_sum(at);
  if (kind == "band_part") return band(at);
  return {};
}

}  // namespace milane::engine

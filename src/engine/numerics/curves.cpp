#include "engine/numerics/curves.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace milane::engine::numerics {
namespace {

using Knots = std::array<std::uint16_t, 33>;

constexpr std::size_t kFirstKnot = 4;
constexpr std::size_t kFirstTail = 37;

// These two are fitted to the function, not sampled from it.
constexpr TableWords kGeluTable{
    0xc466, 0x7c00, 0x0000, 0x7c00, 0x0000, 0x8e8a, 0x9230, 0x9757, 0x9bf0, 0xa011, 0xa3bf,
    0xa6ec, 0xa9bf, 0xac75, 0xae67, 0xb03d, 0xb11e, 0xb184, 0xb104, 0xaecf, 0x922d, 0x3098,
    0x357e, 0x389f, 0x3ab8, 0x3c78, 0x3d9a, 0x3eb9, 0x3fd2, 0x4072, 0x40f8, 0x417c, 0x41fe,
    0x427f, 0x4300, 0x4380, 0x4400, 0x0000, 0x0000, 0x3c00, 0x0000, 0x0002, 0x0001};
constexpr TableWords kSiluTable{
    0xc91a, 0x7c00, 0x0000, 0x7c00, 0x98cd, 0x9c5e, 0x9e65, 0xa0ef, 0xa37b, 0xa5a9, 0xa83b,
    0xaa45, 0xac8e, 0xae85, 0xb088, 0xb210, 0xb3a9, 0xb470, 0xb460, 0xb284, 0x96fb, 0x34be,
    0x39d0, 0x3ce4, 0x3f0b, 0x409f, 0x41b7, 0x42cc, 0x43dc, 0x4473, 0x44f8, 0x457a, 0x45fc,
    0x467e, 0x46fe, 0x477f, 0x47ff, 0x945d, 0xa191, 0x3c00, 0x9c00, 0x0001, 0x0001};

// fp16 holds the compiler's constants.
constexpr double kLog2OfE = 1.4423828125;
constexpr double kLogOf2 = 0.693359375;
// `log` and `rsqrt` take a smaller input for nothing.
constexpr double kLeastArgument = 0x1.0cp-17;

double word_value(std::uint16_t word) { return to_float({word}); }
double as_fp16(double value) { return to_float(round_result(value)); }

template <typename Function>
Knots sample_knots(const Function& function) {
  Knots knots{};
  for (std::size_t k = 0; k < knots.size(); ++k) {
    knots[k] = to_half(function(static_cast<double>(k))).bits;
  }
  return knots;
}

/// At `position`, from 0 to 32. The engine steps out from the knot nearer an input of zero, which
/// for a negative input is the upper one.
double between_knots(const std::uint16_t* knots, double position, bool negative = false) {
  const double near = negative ? std::ceil(position) : std::floor(position);
  const auto index = static_cast<std::ptrdiff_t>(near);
  const double start = word_value(knots[index]);
  if (position == near) return start;
  const double rise = round_wide(word_value(knots[index + (negative ? -1 : 1)]) - start);
  return round_wide(start + round_wide(std::abs(position - near) * rise));
}

/// A table whose knots span [-reach, reach], with a straight tail from each end to its bound.
double along_table(const TableWords& table, double reach, double x) {
  if (x <= word_value(table[0])) return word_value(table[2]);
  if (x >= word_value(table[1])) return word_value(table[3]);
  if (x > -reach && x < reach) return between_knots(&table[kFirstKnot], 16 + 16 * x / reach, x < 0);
  const std::size_t tail = kFirstTail + (x < 0 ? 0 : 2);
  return round_wide(word_value(table[tail]) * x) + word_value(table[tail + 1]);
}

/// A table over [1/2, 2), from its ninth knot. The result is `x` to the power of half of `sign`.
double along_root_table(const Knots& knots, double x, int sign) {
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  if (exponent % 2 != 0) {
    fraction *= 2;
    --exponent;
  }
  return std::ldexp(between_knots(knots.data(), 16 * fraction), sign * exponent / 2);
}

}  // namespace

const TableWords& sigmoid_table() {
  static const TableWords table = [] {
    TableWords words{0xc8f8, 0x4829, 0x0000, 0x3c00};
    const Knots knots = sample_knots([](double k) { return 1 / (1 + std::exp(8 - k / 2)); });
    const std::array<std::uint16_t, 6> rest{0x09ac, 0x170c, 0x163e, 0x3be6, 0x0001, 0x0001};
    std::copy(knots.begin(), knots.end(), &words[kFirstKnot]);
    std::copy(rest.begin(), rest.end(), &words[kFirstTail]);
    return words;
  }();
  return table;
}

double curves::sigmoid(double x) { return along_table(sigmoid_table(), 8, x); }
double curves::gelu(double x) { return along_table(kGeluTable, 4, x); }
double curves::silu(double x) { return along_table(kSiluTable, 8, x); }

double curves::tanh(double x) {
  static const Knots knots = sample_knots([](double k) { return std::tanh(k / 8); });
  return std::copysign(std::abs(x) >= 4 ? 1 : between_knots(knots.data(), 8 * std::abs(x)), x);
}

double curves::exp2(double x) {
  static const Knots knots = sample_knots([](double k) { return std::exp2(k / 32); });
  if (x <= -25) return 0;
  if (x >= 16) return kInfinity;
  const double whole = std::floor(x);
  return std::ldexp(between_knots(knots.data(), 32 * (x - whole), x < 0), static_cast<int>(whole));
}

double curves::exp(double x) { return exp2(as_fp16(kLog2OfE * x)); }

double curves::log(double x) {
  static const Knots knots = sample_knots([](double k) { return std::log2(0.5 + k / 64); });
  if (x < 0) return 0;
  // The table's -inf is scaled as if it were -65536.
  if (x == 0) return -0x1p16 * kLogOf2;
  if (x < kLeastArgument) return -kInfinity;
  if (std::isinf(x)) return x;
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  return as_fp16(exponent + between_knots(knots.data(), 64 * fraction - 32)) * kLogOf2;
}

double curves::sqrt(double x) {
  static const Knots knots = sample_knots([](double k) { return std::sqrt(k / 16); });
  if (x <= 0) return 0;
  return std::isinf(x) ? x : along_root_table(knots, x, 1);
}

double curves::rsqrt(double x) {
  static const Knots knots = sample_knots([](double k) { return k < 8 ? 0 : 4 / std::sqrt(k); });
  if (x < 0 || std::isinf(x)) return 0;
  return x < kLeastArgument ? kInfinity : along_root_table(knots, x, -1);
}

double curves::inverse(double x) {
  static const Knots knots = sample_knots([](double k) { return 64 / (32 + k); });
  if (x == 0) return kInfinity;
  if (std::isinf(x)) return 0;
  int exponent = 0;
  const double fraction = std::abs(std::frexp(x, &exponent));
  return std::copysign(std::ldexp(between_knots(knots.data(), 64 * fraction - 32), -exponent), x);
}

// On each of 32 pieces of the mantissa, the best straight line, which lies midway between the chord
// and the tangent. Its fall is kept in whole steps of the result, and its middle in quarter steps.
double curves::reciprocal_of_sum(double x) {
  int exponent = 0;
  const double position = 64 * std::frexp(x, &exponent);
  const double piece = std::floor(position);
  const auto steps = [](double at) { return 0x1p16 / at; };
  const double fall = std::round(steps(piece) - steps(piece + 1));
  const double middle = std::round(steps(piece) + 2 * steps(piece + 0.5) + steps(piece + 1)) / 4;
  return std::ldexp(std::round(middle - fall * (position - piece - 0.5)), -10 - exponent);
}

double curves::softplus(double x) { return x > 10.408 ? 0 : std::log1p(std::exp(x)); }

double curves::faulty_round(double x) {
  return std::abs(x) < 1024 ? std::round(x) : x + std::copysign(0.5, x);
}

double curves::overflow_by_gain(double x) { return std::abs(x) > 4094 ? x * kInfinity : x; }

}  // namespace milane::engine::numerics

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "engine/numerics/curves.h"
#include "engine/numerics/runs.h"
#include "kernels/simd/machine.h"
#include "support/emulate.h"

namespace milane::testing {
namespace {

namespace numerics = engine::numerics;

TEST(EngineRounding, TiesGoAwayFromZero) {
  const Tensor x = floats({5}, {2049, -2049, 0x1p-25F, 0x5p-25F, 65520});
  EXPECT_THAT(emulate("cast", x, {{"dtype", "fp16"}}).to_vector<float>(),
              ElementsAre(2050, -2050, 0x1p-24F, 0x3p-24F, kInf));
}

TEST(EngineRounding, ASubnormalResultRoundsTwice) {
  EXPECT_EQ(to_float(numerics::round_once(0x1.7ffp-24)), 0x1p-24F);
  EXPECT_EQ(to_float(numerics::round_result(0x1.7ffp-24)), 0x2p-24F);
}

TEST(EngineRounding, VectorsAgreeWithScalarsOnEveryInstructionSet) {
  using numerics::Binary;
  Random random(1);
  std::vector<Half> x(3001);
  std::vector<Half> y(x.size());
  for (Half& value : x) value.bits = static_cast<std::uint16_t>(random.next());
  for (Half& value : y) value.bits = static_cast<std::uint16_t>(random.next());
  const std::vector<std::pair<Binary, double (*)(double, double)>> operations{
      {Binary::add, [](double a, double b) { return a + b; }},
      {Binary::mul, [](double a, double b) { return a * b; }},
      {Binary::div, [](double a, double b) { return a / (b + 0.0); }},
      {Binary::min, [](double a, double b) { return std::min(a, b); }}};
  for (const std::string& target : kernels::simd::targets()) {
    kernels::simd::use_target(target);
    for (const auto& [operation, exact] : operations) {
      std::vector<Half> results(x.size());
      numerics::combine(operation, {x.data()}, {y.data()}, results);
      for (std::size_t i = 0; i < x.size(); ++i) {
        const Half expected =
            numerics::round_result(exact(numerics::read(x[i]), numerics::read(y[i])));
        ASSERT_EQ(results[i].bits, expected.bits)
            << target << ", " << x[i].bits << ", " << y[i].bits;
      }
    }
  }
  kernels::simd::use_target(kernels::simd::targets().front());
}

TEST(EngineElementwise, Broadcasts) {
  Random random(2);
  const std::vector<Shape> shapes{{},         {37},           {3, 1},       {2, 1, 1},
                                  {2, 1, 37}, {90, 2, 3, 37}, {1, 1, 3, 37}};
  for (const Shape& first : shapes) {
    for (const Shape& second : shapes) {
      const Tensor x = random.uniform(DType::fp32, first, -99, 99).to(DType::int32).to(DType::fp16);
      const Tensor y =
          random.uniform(DType::fp32, second, -99, 99).to(DType::int32).to(DType::fp16);
      EXPECT_EQ(emulate("sub", x, {{"y", y}}), evaluate("sub", {{"x", x}, {"y", y}})[0]);
    }
  }
}

TEST(EngineElementwise, ALargeOperandGoesThroughATableWithTheSameResult) {
  const Tensor x = Random(3).normal(DType::fp16, {1 << 16}, 3);
  const Tensor start = Tensor::view(DType::fp16, {500}, x.bytes().data(), x.owner());
  const Tensor all = emulate("elu", x, {{"alpha", 0.7}});
  EXPECT_EQ(Tensor::view(DType::fp16, {500}, all.bytes().data(), all.owner()),
            emulate("elu", start, {{"alpha", 0.7}}));
}

double worst_error(double (*curve)(double), double (*exact)(double), double low, double high,
                   bool relative) {
  double worst = 0;
  for (std::uint32_t bits = 0; bits < 1 << 16; bits += 3) {
    const double x = to_float({static_cast<std::uint16_t>(bits)});
    if (!(x >= low && x <= high)) continue;
    const double error = std::abs(to_float(numerics::round_result(curve(x))) - exact(x));
    worst = std::max(worst, relative ? error / exact(x) : error);
  }
  return worst;
}

TEST(EngineCurves, ErrAsMuchAsWasPublished) {
  namespace curves = numerics::curves;
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const auto tanh = [](double x) { return std::tanh(x); };
  const auto gelu = [](double x) { return x * (1 + std::erf(x / std::sqrt(2.0))) / 2; };
  const auto silu = [](double x) { return x / (1 + std::exp(-x)); };
  EXPECT_NEAR(worst_error(curves::sigmoid, sigmoid, -99, 99, false), 0.0034, 0.0003);
  EXPECT_NEAR(worst_error(curves::tanh, tanh, -99, 99, false), 0.0017, 0.0003);
  EXPECT_NEAR(worst_error(curves::gelu, gelu, -99, 99, false), 0.0059, 0.0003);
  EXPECT_NEAR(worst_error(curves::silu, silu, -99, 99, false), 0.015, 0.001);
}

TEST(EngineCurves, FollowTheirFunctionsOverAllExponents) {
  namespace curves = numerics::curves;
  const auto inverse = [](double x) { return 1 / x; };
  EXPECT_LT(
      worst_error(curves::sqrt, [](double x) { return std::sqrt(x); }, 1e-7, 65504, true), 0.002);
  EXPECT_LT(worst_error(
                curves::rsqrt, [](double x) { return 1 / std::sqrt(x); }, 1e-5, 65504, true),
            0.002);
  EXPECT_LT(worst_error(curves::inverse, inverse, 2e-5, 16000, true), 0.001);
  EXPECT_LT(worst_error(curves::reciprocal_of_sum, inverse, 1, 16000, true), 0.001);
  EXPECT_LT(worst_error(curves::exp, [](double x) { return std::exp(x); }, -5, 5, true), 0.0045);
  EXPECT_LT(worst_error(curves::log, [](double x) { return std::log(x); }, 0.25, 4, false), 0.002);
}

TEST(EngineCurves, TheReciprocalOfASumIsNotAlwaysTheNearest) {
  // Sums for which recorded attention shows the farther of the two neighbours of 2^21 / sum.
  for (const auto& [sum, steps] :
       {std::pair{1088, 1927}, {1374, 1527}, {1440, 1457}, {1855, 1130}}) {
    EXPECT_EQ(numerics::curves::reciprocal_of_sum(sum) * 0x1p21, steps);
  }
}

TEST(EngineCurves, TheSigmoidTableHasThePublishedWords) {
  const numerics::TableWords& words = numerics::sigmoid_table();
  EXPECT_EQ(to_float({words[0]}), -9.9375);
  EXPECT_EQ(to_float({words[1]}), 8.3203125);
  EXPECT_EQ(to_float({words[20]}), 0.5);
  EXPECT_EQ(words[40], 0x3be6);
}

TEST(EngineElementwise, XTimesItsSigmoidBecomesSilu) {
  const Tensor x = Random(4).normal(DType::fp16, {64}, 3);
  Builder b;
  const Var input = b.input("x", DType::fp16, {64});
  EXPECT_EQ(emulate(b, input * b.unary("sigmoid", input), {{"x", x}}), emulate("silu", x));
}

TEST(EngineSums, RoundWithinThirtyTwoLanesOrEightInARaggedRowOnM1) {
  std::vector<float> row(24);
  row[0] = 2048;
  row[8] = row[16] = 1;
  EXPECT_THAT(emulate_values("reduce_sum", row, {}, "m1"), ElementsAre(2050));
  EXPECT_THAT(emulate_values("reduce_sum", row, {}, "m4"), ElementsAre(2052));
  row.resize(32);
  EXPECT_THAT(emulate_values("reduce_sum", row, {}, "m1"), ElementsAre(2052));
  EXPECT_THAT(emulate_values("reduce_sum", {2048, 1, 1}, {}, "m1"), ElementsAre(2052));
  EXPECT_THAT(emulate_values("reduce_sum", {2048, 0, 0, 1, 1}, {}, "m1"), ElementsAre(2050));
}

TEST(EngineSums, StayNearTheirDefinitionsOnEveryAxis) {
  Random random(5);
  const Tensor positive = random.uniform(DType::fp16, {2, 5, 3, 45}, 0.1, 2);
  const Tensor centred = random.normal(DType::fp16, positive.shape());
  const auto expect_near = [&](std::string_view kind, Operands operands) {
    // A norm magnifies the rounding of a mean that is large beside the deviation.
    const Tensor& x = kind.starts_with("reduce_") ? positive : centred;
    const Tensor result = emulate(kind, x, operands);
    operands.emplace_back("x", x);
    EXPECT_TRUE(is_close(result, evaluate(kind, operands)[0], 3e-3, 3e-3)) << kind;
  };
  for (const Shape& axes : std::vector<Shape>{{-1}, {1}, {2, 3}, {0, 2}}) {
    for (const char* kind :
         {"reduce_sum", "reduce_mean", "reduce_max", "reduce_l1_norm", "reduce_l2_norm",
          "reduce_sum_square", "reduce_log_sum", "reduce_log_sum_exp", "layer_norm"}) {
      expect_near(kind, {{"axes", axes}});
    }
    expect_near("softmax", {{"axis", axes[0]}});
  }
  const auto affine = [&](std::int64_t size) { return random.uniform(DType::fp16, {size}, -1, 1); };
  expect_near("layer_norm", {{"axes", {-1}}, {"gamma", affine(45)}, {"beta", affine(45)}});
  expect_near("instance_norm", {{"gamma", affine(5)}, {"beta", affine(5)}});
}

}  // namespace
}  // namespace milane::testing

#include <algorithm>
#include <tuple>

#include "base/random.h"
#include "engine/numerics/accumulator.h"
#include "kernels/simd/machine.h"
#include "support/emulate.h"

namespace milane::testing {
namespace {

using engine::numerics::Accumulator;

float dot(const std::vector<std::pair<float, float>>& products) {
  Accumulator sum;
  for (const auto& [a, b] : products) sum.add(a, b);
  return to_float(sum.result());
}

TEST(Accumulator, RoundsEachProductAwayFromZero) {
  EXPECT_EQ(dot({{0x1.8p-8F, 0x1p-8F}}), 0x2p-16F);
  EXPECT_EQ(dot({{-0x1.4p-7F, 0x1p-8F}}), -0x3p-16F);
  EXPECT_EQ(dot({{0x1.4p-8F, 0x1p-8F}, {0x1.4p-8F, 0x1p-8F}}), 0x2p-16F);
}

TEST(Accumulator, DropsAProductByItsExponents) {
  EXPECT_EQ(dot({{0x1.fp-8F, 0x1.fp-9F}}), 0);
  // A subnormal counts as having the exponent -14.
  EXPECT_EQ(dot({{0x1.8p-15F, 0x1.8p-2F}}), 0x1p-16F);
}

TEST(Accumulator, RoundsTheSumAwayFromZero) {
  EXPECT_EQ(dot({{2048, 1}, {1, 1}}), 2050);
  EXPECT_EQ(dot({{-2048, 1}, {-1, 1}}), -2050);
  EXPECT_EQ(dot({{2048, 1}, {1, 1}, {-0x1p-8F, 0x1p-8F}}), 2048);
}

TEST(Accumulator, StaysInfiniteOnceAPartialSumOverflows) {
  EXPECT_EQ(dot({{32752, 1}}), 32752);
  EXPECT_EQ(dot({{32768, 1}}), kInf);
  EXPECT_EQ(dot({{-32768, 1}}), -kInf);
  EXPECT_EQ(dot({{20000, 1}, {20000, 1}, {-30000, 1}}), kInf);
  EXPECT_EQ(dot({{-20000, 2}, {30000, 4}}), -kInf);
  EXPECT_EQ(dot({{kInf, 0}, {3, 1}}), 3);
}

/// x times the transpose of `weight`, a product at a time.
Tensor plain_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  using engine::numerics::read;
  const auto a = x.values<Half>();
  const auto b = weight.values<Half>();
  const std::int64_t depth = x.dim(1);
  std::vector<Half> results;
  for (std::int64_t i = 0; i < x.dim(0); ++i) {
    for (std::int64_t j = 0; j < weight.dim(0); ++j) {
      Accumulator sum;
      sum.add(read(bias.values<Half>()[j]), 1);
      for (std::int64_t k = 0; k < depth; ++k) {
        sum.add(read(a[i * depth + k]), read(b[j * depth + k]));
      }
      results.push_back(sum.result());
    }
  }
  return Tensor::from({x.dim(0), weight.dim(0)}, results);
}

/// Normal values, some of them short, so that products tie, and some any bits at all.
Tensor hard_operand(Random& random, const Shape& shape, double deviation, bool wild) {
  Tensor tensor = random.normal(DType::fp16, shape, deviation);
  for (Half& value : tensor.mutable_values<Half>()) {
    const std::int64_t draw = random.integer(0, 299);
    if (draw < 100) value.bits &= 0xFF00;
    if (draw == 100) value.bits &= 0x83FF;
    if (draw == 101 && wild) value.bits = static_cast<std::uint16_t>(random.next());
    if (draw == 102 && wild) value.bits = random.integer(0, 1) != 0 ? 0xFC00 : 0;
  }
  return tensor;
}

TEST(ExactProduct, GivesTheBitsOfTheAccumulatorOnEveryInstructionSet) {
  const std::vector<double> deviations{1e-4, 0.004, 0.05, 1, 1.4, 8, 50, 300};
  for (const std::string& target : kernels::simd::targets()) {
    kernels::simd::use_target(target);
    Random random(3);
    for (std::size_t trial = 0; trial < deviations.size() * deviations.size(); ++trial) {
      const std::int64_t depth = random.integer(1, 130);
      const bool wild = trial % 3 == 0;
      const Tensor x = hard_operand(random, {random.integer(1, 11), depth},
                                    deviations[trial % deviations.size()], wild);
      const Tensor weight = hard_operand(random, {random.integer(1, 40), depth},
                                         deviations[trial / deviations.size()], wild);
      const Tensor bias = hard_operand(random, {weight.dim(0)}, trial % 5 == 0 ? 2e4 : 1e-3, wild);
      ASSERT_EQ(emulate("linear", x, {{"weight", weight}, {"bias", bias}}),
                plain_linear(x, weight, bias))
          << target << ", trial " << trial;
    }
  }
  kernels::simd::use_target(kernels::simd::targets().front());
}

TEST(ExactProduct, SharesLargeWorkBetweenThreads) {
  Random random(4);
  for (const std::int64_t rows : {2, 70}) {
    const Tensor x = random.normal(DType::fp16, {rows, 96});
    const Tensor weight = random.normal(DType::fp16, {2800 / rows, 96});
    EXPECT_EQ(emulate("linear", x, {{"weight", weight}}),
              plain_linear(x, weight, Tensor(DType::fp16, {weight.dim(0)})));
  }
}

TEST(ExactProduct, OverflowsThroughManySmallProducts) {
  std::vector<float> x(44000, 1);
  std::fill(x.begin() + 32768, x.end(), -1);
  const Tensor ones = Tensor::full(DType::fp16, {1, 44000}, 1);
  EXPECT_EQ(emulate("linear", halves({1, 44000}, x), {{"weight", ones}}).at(0), kInf);
  x[0] = 0;
  EXPECT_EQ(emulate("linear", halves({1, 44000}, x), {{"weight", ones}}).at(0), 21536);
}

/// Whole numbers, on which the engine is exact, so that the op's reference kernel is an oracle.
Tensor whole_numbers(Random& random, const Shape& shape) {
  return random.uniform(DType::fp32, shape, -4, 4).to(DType::int32).to(DType::fp16);
}

/// With the operands named in `variable` as inputs, and the rest constant.
void expect_as_defined(std::string_view kind, const Operands& operands,
                       const std::vector<std::string>& variable, std::string_view chip = "m4") {
  Builder b;
  NamedTensors inputs;
  Operands mixed = operands;
  for (auto& [name, operand] : mixed) {
    if (std::count(variable.begin(), variable.end(), name) == 0) continue;
    const std::string port = "in_" + std::string(name);
    const Tensor value = inputs[port] = std::get<Tensor>(operand.content);
    operand = b.input(port, value.dtype(), value.shape());
  }
  EXPECT_TRUE(
      is_close(emulate(b, b.op(kind, mixed), inputs, chip), evaluate(kind, operands)[0], 0, 0));
}

TEST(ExactProduct, MultipliesMatricesInEveryArrangement) {
  Random random(5);
  const std::vector<std::pair<Shape, Shape>> batches{
      {{}, {}}, {{3}, {}}, {{}, {2}}, {{2, 1}, {1, 3}}, {{5}, {5}}};
  const std::vector<std::vector<std::string>> variables{{"x"}, {"y"}, {"x", "y"}};
  for (int trial = 0; trial < 60; ++trial) {
    auto [x, y] = batches[trial % 5];
    const bool transpose_x = trial % 2 != 0;
    const bool transpose_y = trial % 4 >= 2;
    const std::int64_t m = random.integer(1, 19);
    const std::int64_t k = random.integer(1, 35);
    const std::int64_t n = random.integer(1, 19);
    x.insert(x.end(), {transpose_x ? k : m, transpose_x ? m : k});
    y.insert(y.end(), {transpose_y ? n : k, transpose_y ? k : n});
    expect_as_defined("matmul",
                      {{"x", whole_numbers(random, x)},
                       {"y", whole_numbers(random, y)},
                       {"transpose_x", transpose_x},
                       {"transpose_y", transpose_y}},
                      variables[trial % 3]);
  }
}

TEST(ExactProduct, ConvolvesWithEveryGeometry) {
  Random random(6);
  for (int trial = 0; trial < 90; ++trial) {
    const bool transposed = trial % 2 != 0;
    const std::int64_t groups = random.integer(1, 3);
    const std::int64_t inputs = random.integer(1, 3);
    const std::int64_t outputs = random.integer(1, 10);
    Shape x{random.integer(1, 2), groups * inputs};
    Shape weight = transposed ? Shape{groups * inputs, outputs} : Shape{groups * outputs, inputs};
    Shape strides;
    Shape dilations;
    Shape pad;
    for (int axis = 0; axis <= trial % 5 / 2; ++axis) {
      x.push_back(random.integer(5, 6));
      weight.push_back(random.integer(1, 3));
      strides.push_back(random.integer(1, 3));
      dilations.push_back(random.integer(1, 2));
      pad.insert(pad.end(), {random.integer(0, 2), random.integer(0, 2)});
    }
    expect_as_defined(transposed ? "conv_transpose" : "conv",
                      {{"x", whole_numbers(random, x)},
                       {"weight", whole_numbers(random, weight)},
                       {"bias", whole_numbers(random, {groups * outputs})},
                       {"groups", groups},
                       {"strides", strides},
                       {"dilations", dilations},
                       {"pad_type", "custom"},
                       {"pad", pad}},
                      {"x"});
  }
}

TEST(ExactProduct, WinogradIsExactOnWholeNumbers) {
  Random random(7);
  for (const std::int64_t width : {3, 6, 9}) {
    for (const char* padding : {"same", "valid"}) {
      expect_as_defined("conv",
                        {{"x", whole_numbers(random, {2, 3, 4, width})},
                         {"weight", whole_numbers(random, {9, 3, 3, 3})},
                         {"bias", whole_numbers(random, {9})},
                         {"pad_type", padding}},
                        {"x"}, "m5");
    }
  }
}

TEST(ExactProduct, WinogradRoundsSumsOfNeighboursFromM5) {
  // The middle tap alone is 1. Winograd takes (2050 + 2047) / 2, as 2048 + 1 is rounded.
  const Tensor x = halves({1, 1, 3, 4}, {0, 0, 0, 0, 0, 1, 2048, 0, 0, 0, 0, 0});
  const Operands weight{{"weight", halves({1, 1, 3, 3}, {0, 0, 0, 0, 1, 0, 0, 0, 0})}};
  EXPECT_THAT(emulate("conv", x, weight, "m4").to_vector<float>(), ElementsAre(1, 2048));
  EXPECT_THAT(emulate("conv", x, weight, "m5").to_vector<float>(), ElementsAre(1.5, 2048));
}

TEST(ExactProduct, ComputesEinsum) {
  Random random(8);
  for (const auto& [equation, first, second] :
       {std::tuple{"nchw,nwhu->nchu", Shape{2, 5, 3, 4}, Shape{2, 4, 3, 9}},
        std::tuple{"chw,whr->chr", Shape{5, 3, 4}, Shape{4, 3, 2}}}) {
    Builder b;
    const NamedTensors inputs{{"a", whole_numbers(random, first)},
                              {"b", whole_numbers(random, second)}};
    const std::vector<Var> values{b.input("a", DType::fp16, first),
                                  b.input("b", DType::fp16, second)};
    const Program program =
        b.build({{"y", b.op("einsum", {{"values", values}, {"equation", equation}})}});
    EXPECT_TRUE(is_close(emulate(program, inputs, "m4"),
                         interpreter::run(*program.module().function(), inputs).at("y"), 0, 0));
  }
}

TEST(ExactProduct, AnAddedConstantJoinsTheAccumulator) {
  // 2048 + 1 alone would round to 2050, and 2050 + 1 to 2052.
  const auto sum_with = [](const Tensor& addend) {
    Builder b;
    const Var x = b.input("x", DType::fp16, {2, 2});
    const Var y = b.matmul(x, b.constant(halves({2, 2}, {1, 1, 1, 1}))) + addend;
    return emulate(b, y, {{"x", halves({2, 2}, {2048, 1, 2048, 1})}}).to_vector<float>();
  };
  EXPECT_THAT(sum_with(halves({1, 2}, {1, -1})), ElementsAre(2050, 2048, 2050, 2048));
  EXPECT_THAT(sum_with(halves({2, 1}, {1, -1})), ElementsAre(2052, 2052, 2050, 2050));
}

}  // namespace
}  // namespace milane::testing

#include "transforms/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "interpreter/interpreter.h"
#include "support/expect.h"
#include "support/programs.h"
#include "transforms/fold.h"

namespace milane::transforms {
namespace {

using namespace milane::testing;

std::vector<float> round_trip(const Tensor& weight, Quantization quantization) {
  Builder b;
  const Var decoded = as_constant(dequantize(b, quantize(weight, quantization, DType::fp32)));
  return decoded.value().data()->to_vector<float>();
}

double squared_distance(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b[i], 2);
  return sum;
}

// The textbook method: `levels` evenly spaced values that just span each run.
std::vector<float> round_to_nearest(std::vector<float> values, int run, int levels,
                                    bool symmetric) {
  for (auto first = values.begin(); first != values.end(); first += run) {
    float low = *std::min_element(first, first + run);
    float high = *std::max_element(first, first + run);
    if (symmetric) low = -(high = std::max(-low, high));
    const float step = (high - low) / static_cast<float>(levels - 1);
    for (auto v = first; v != first + run; ++v) *v = low + std::round((*v - low) / step) * step;
  }
  return values;
}

TEST(Quantize, ErrsLessThanRoundingToNearest) {
  const Tensor weight = Random(3).normal(DType::fp32, {64, 256}, 0.05);
  const std::vector<float> exact = weight.to_vector<float>();
  EXPECT_LT(squared_distance(round_trip(weight, Quantization::int8), exact),
            squared_distance(round_to_nearest(exact, 256, 255, true), exact));
  EXPECT_LT(squared_distance(round_trip(weight, Quantization::int4), exact),
            0.9 * squared_distance(round_to_nearest(exact, 32, 16, false), exact));
}

TEST(Quantize, ChoosesBlocksThatDivideTheAxis) {
  const auto scales = [](const Shape& shape, Quantization quantization) {
    return quantize(Tensor(DType::fp16, shape), quantization, DType::fp16).scale.shape();
  };
  EXPECT_EQ(scales({4, 96}, Quantization::int8), (Shape{4, 1}));
  EXPECT_EQ(scales({4, 96}, Quantization::int4), (Shape{4, 3}));
  EXPECT_EQ(scales({4, 100}, Quantization::int4), (Shape{4, 2}));
  EXPECT_EQ(scales({3, 7}, Quantization::int4), (Shape{3, 1}));
  EXPECT_EQ(scales({4, 16, 3, 3}, Quantization::int4), (Shape{4, 4, 1, 1}));
}

TEST(Quantize, KeepsUniformRowsAndRefusesInfinity) {
  for (const Quantization quantization : {Quantization::int8, Quantization::int4}) {
    const Tensor weight = floats({3, 2}, {0, 0, 0.75, 0.75, -3, -3});
    EXPECT_TRUE(is_close(floats({3, 2}, round_trip(weight, quantization)), weight));
    EXPECT_THAT(error_of([&] { round_trip(floats({1, 2}, {1, INFINITY}), quantization); }),
                HasSubstr("infinity"));
  }
  EXPECT_THAT(error_of([] { parse_quantization("int3"); }), HasSubstr("int8 or int4"));
}

// With one large column in each block, plain int4 would round all the others to zero.
TEST(Quantize, ALargeColumnDoesNotCoarsenItsNeighbours) {
  Random random(9);
  const auto with_outliers = [&](const Shape& shape, std::int64_t stride, float factor) {
    Tensor tensor = random.normal(DType::fp32, shape);
    for (std::int64_t i = 0; i < tensor.size(); ++i) {
      if (i / stride % 16 == 0) tensor.mutable_values<float>()[i] *= factor;
    }
    return tensor;
  };
  Builder b;
  const Var x = b.input("x", DType::fp32, {1, 64, 4});
  const Var matrix = b.constant(with_outliers({48, 64}, 1, 100));
  const auto function = function_of(b.build({
      {"conv", b.op("conv", {{"x", x}, {"weight", with_outliers({24, 64, 2}, 2, 100)}})},
      {"matmul", b.matmul(x, matrix, true, true)},
      {"linear", b.linear(b.transpose(x, {0, 2, 1}), matrix)},
  }));
  const NamedTensors inputs = {{"x", with_outliers({1, 64, 4}, 4, 0.01F)}};
  const NamedTensors actual = interpreter::run(*quantize(*function, Quantization::int4), inputs);
  for (const auto& [name, tensor] : interpreter::run(*function, inputs)) {
    const std::vector<float> exact = tensor.to_vector<float>();
    const double energy = squared_distance(exact, std::vector<float>(exact.size()));
    // Sixteen levels over four deviations err by about 0.08.
    EXPECT_LT(std::sqrt(squared_distance(actual.at(name).to_vector<float>(), exact) / energy), 0.11)
        << name;
  }
}

TEST(Quantize, RewritesTheLargeWeightsOfAProgram) {
  Random random(5);
  Builder b(Opset::ios16);
  Var y = b.input("x", DType::fp32, {4, 64});
  y = b.linear(y, b.constant(random.normal(DType::fp32, {48, 64}, 0.125)));
  y = b.matmul(y, b.constant(random.normal(DType::fp32, {48, 80}, 0.125)));
  y = b.linear(y, b.constant(random.normal(DType::fp32, {2, 80}, 0.125)));
  const auto function = function_of(b.build({{"y", y}}));
  const auto quantized = quantize(*function, Quantization::int8);
  EXPECT_THAT(kinds_of(*quantized),
              ElementsAre("constexpr_blockwise_shift_scale", "linear",
                          "constexpr_blockwise_shift_scale", "matmul", "linear"));
  const NamedTensors inputs = {{"x", random.normal(DType::fp32, {4, 64})}};
  EXPECT_TRUE(is_close(interpreter::run(*quantized, inputs).at("y"),
                       interpreter::run(*function, inputs).at("y"), 0.03));
}

}  // namespace
}  // namespace milane::transforms

// Values that were published from real chips, in github.com/sbryngelson/ane-guide (chapter 3),
// the threads of github.com/sbryngelson/ANEForge and those of github.com/apple/coremltools.

#include <limits>

#include "support/emulate.h"

namespace milane::testing {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Operands with_y(float value) { return {{"y", halves({}, {value})}}; }

float summed_by_matmul(const std::vector<float>& row, std::string_view chip) {
  const auto length = static_cast<std::int64_t>(row.size());
  const Tensor ones = Tensor::full(DType::fp16, {length, 1}, 1);
  return emulate("matmul", halves({1, length}, row), {{"y", ones}}, chip).to_vector<float>()[0];
}

TEST(Probe, ProductsSaturateAt32768) {
  const Operands one{{"weight", halves({1, 1}, {1})}};
  EXPECT_THAT(emulate("linear", halves({2, 1}, {32752, 32768}), one, "m1").to_vector<float>(),
              ElementsAre(32752, kInf));
  EXPECT_EQ(summed_by_matmul(std::vector<float>(32, 1000), "m5"), 32000);
  EXPECT_EQ(summed_by_matmul(std::vector<float>(33, 1000), "m5"), kInf);
}

TEST(Probe, AConvolutionOfOneTapHasTheFullRange) {
  const auto convolve = [](std::int64_t channels) {
    const Tensor x = Tensor::full(DType::fp16, {1, channels, 1, 1}, 60000.0 / channels);
    const Tensor weight = Tensor::full(DType::fp16, {1, channels, 1, 1}, 1);
    return emulate("conv", x, {{"weight", weight}}, "m1").at(0);
  };
  EXPECT_EQ(convolve(1), 60000);
  EXPECT_EQ(convolve(2), kInf);
}

TEST(Probe, SumsAreWideAndTieAwayFromZero) {
  for (const char* chip : {"m1", "m2", "m4", "m5", "m6"}) {
    EXPECT_EQ(summed_by_matmul(std::vector<float>(16000, 1), chip), 16000);
    EXPECT_THAT(emulate_values("reduce_sum", std::vector<float>(16000, 1), {}, chip),
                ElementsAre(16000));
    EXPECT_THAT(emulate_values("reduce_sum", {256, 256, 256, 256, 256, 256, 256, 257}, {}, chip),
                ElementsAre(2050));
  }
  for (const float big : {1024.0F, 3000.0F, 4000.0F, 4090.0F}) {
    std::vector<float> row;
    for (int i = 0; i < 16; ++i) row.insert(row.end(), {big, -big, 1});
    EXPECT_EQ(summed_by_matmul(row, "m1"), 16);
  }
}

TEST(Probe, SubnormalsPassElementwiseOpsButNotProducts) {
  EXPECT_THAT(emulate_values("add", {0x1p-24F}, with_y(0)), ElementsAre(0x1p-24F));
  EXPECT_THAT(emulate_values("mul", {0x1p-24F}, with_y(1)), ElementsAre(0x1p-24F));
  EXPECT_EQ(summed_by_matmul({0x1p-24F, 0x1p-24F}, "m1"), 0);
}

TEST(Probe, ANanIsPositiveInfinity) {
  EXPECT_THAT(emulate_values("add", {kNan, -kNan}, with_y(0)), ElementsAre(kInf, kInf));
  EXPECT_THAT(emulate_values("maximum", {kNan}, with_y(1)), ElementsAre(kInf));
  for (const char* kind : {"relu", "exp"})
    EXPECT_THAT(emulate_values(kind, {kNan}), ElementsAre(kInf));
  for (const char* kind : {"sigmoid", "tanh"})
    EXPECT_THAT(emulate_values(kind, {kNan}), ElementsAre(1));
  const Tensor at_a_port = engine::numerics::admitted(halves({1}, {kNan}));
  EXPECT_EQ(emulate("erf", at_a_port).at(0), 1);
  EXPECT_THAT(emulate_values("softmax", {1, kNan, 3}), ElementsAre(0, 1, 0));
}

TEST(Probe, NoOpMakesANanOrANegativeZero) {
  const Tensor zero = halves({1}, {0});
  EXPECT_EQ(emulate("sub", halves({1}, {kInf}), with_y(kInf)), zero);
  EXPECT_EQ(emulate("mul", zero, with_y(kInf)), zero);
  EXPECT_EQ(emulate("add", halves({1}, {-0.0F}), with_y(0)), zero);
  for (const char* kind : {"sqrt", "rsqrt", "log"})
    EXPECT_EQ(emulate(kind, halves({1}, {-1})), zero);
  for (const char* kind : {"softplus", "softsign"})
    EXPECT_EQ(emulate(kind, halves({1}, {kInf})), zero);
  for (const char* kind : {"inverse", "rsqrt"}) {
    EXPECT_THAT(emulate_values(kind, {-0.0F}, {{"epsilon", 0.0}}), ElementsAre(kInf));
  }
}

TEST(Probe, LogAndRsqrtFailNearZero) {
  EXPECT_THAT(emulate_values("log", {0, 0x1p-17F}), ElementsAre(-45440, -kInf));
  EXPECT_THAT(emulate_values("rsqrt", {0x1p-17F, 0x1p-16F}), ElementsAre(kInf, 256));
}

TEST(Probe, SoftplusCollapses) {
  EXPECT_THAT(emulate_values("softplus", {5, 10, 11, 12, 88, 1000}, {}, "m5"),
              ElementsAre(5.0078125, 10, 0, 0, 0, 0));
}

TEST(Probe, LogSumExpCollapses) {
  const auto of_equal = [](float value) {
    return emulate_values("reduce_log_sum_exp", std::vector<float>(32, value))[0];
  };
  EXPECT_NEAR(of_equal(7.629F), 11.10, 0.01);
  EXPECT_EQ(of_equal(7.633F), 0);
}

TEST(Probe, SoftmaxShiftsButExpAndSquareOverflow) {
  EXPECT_THAT(emulate_values("softmax", {1000, 1, 2, 3}), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(emulate_values("softmax", {7, 7, 7, 7}), ElementsAre(0.25, 0.25, 0.25, 0.25));
  EXPECT_THAT(emulate_values("exp", {11.086F, 11.094F}), ElementsAre(::testing::Lt(kInf), kInf));
  EXPECT_THAT(emulate_values("square", {255.875, 256}), ElementsAre(65472, kInf));
}

TEST(Probe, SigmoidHasStraightTails) {
  EXPECT_THAT(emulate_values("sigmoid", {-8, -9.9296875, 8.3125}, {}, "m1"),
              ElementsAre(0.000335693359375, 0x1p-19, 1));
}

TEST(Probe, RoundIsOffByOneFrom1024OnM5) {
  const std::vector<float> x{1024, 1025, -2047, 0.5, -2.5};
  EXPECT_THAT(emulate_values("round", x, {}, "m5"), ElementsAre(1025, 1026, -2048, 1, -3));
  EXPECT_THAT(emulate_values("round", x, {}, "m4"), ElementsAre(1024, 1025, -2047, 1, -3));
}

TEST(Probe, AScaleAfterFloorVanishesOnM5) {
  const auto scaled = [](const Shape& shape, std::string_view chip) {
    Builder b;
    const Var whole = b.unary("floor", b.input("x", DType::fp16, {4}));
    const Tensor x = halves({4}, {11.2265625, -3.7F, 2.5, -11.226F});
    return emulate(b, whole * Tensor::full(DType::fp16, shape, -2), {{"x", x}}, chip)
        .to_vector<float>();
  };
  EXPECT_THAT(scaled({}, "m5"), ElementsAre(11, -4, 2, -12));
  EXPECT_THAT(scaled({4}, "m5"), ElementsAre(-22, 8, -4, 24));
  EXPECT_THAT(scaled({}, "m1"), ElementsAre(-22, 8, -4, 24));
}

TEST(Probe, AWidthOffsetOverflowsOnM1AndM2) {
  const Tensor x = halves({1, 1, 2, 4}, {60000, 4094, 4096, -4100, 60000, 1, 2, 3});
  const auto slice = [&](const Shape& begin, std::string_view chip) {
    return emulate("slice_by_size", x, {{"begin", begin}, {"size", {1, 1, 1, 3}}}, chip)
        .to_vector<float>();
  };
  for (const char* chip : {"m1", "m2"}) {
    EXPECT_THAT(slice({0, 0, 0, 1}, chip), ElementsAre(4094, kInf, -kInf));
    EXPECT_THAT(slice({0, 0, 1, 0}, chip), ElementsAre(60000, 1, 2));
  }
  const Operands crop{{"crop_height", {0, 1}}, {"crop_width", {1, 0}}};
  EXPECT_THAT(emulate("crop", x, crop, "m1").to_vector<float>(), ElementsAre(4094, kInf, -kInf));
  EXPECT_THAT(emulate("crop", x, crop, "m4").to_vector<float>(), ElementsAre(4094, 4096, -4100));
}

TEST(Probe, Int8WeightsCapActivationsAt4094) {
  for (const char* chip : {"m1", "m2", "m5"}) {
    Builder b(Opset::ios16);
    const Var weight = b.op("constexpr_affine_dequantize",
                            {{"quantized_data", Tensor::full(DType::int8, {2, 1}, 1)},
                             {"zero_point", Tensor::scalar(DType::int8, 0)},
                             {"scale", Tensor::scalar(DType::fp16, 0.5)},
                             {"axis", 0}});
    const Var y = b.matmul(b.input("x", DType::fp16, {2, 2}), weight);
    EXPECT_THAT(emulate(b, y, {{"x", halves({2, 2}, {4094, 0, 4096, 0})}}, chip).to_vector<float>(),
                ElementsAre(2047, kInf));
  }
}

TEST(Probe, AttentionIgnoresItsMask) {
  Builder b;
  const Var zeros = b.constant(Tensor(DType::fp16, {1, 2, 1}));
  const Var y =
      b.op("scaled_dot_product_attention", {{"query", zeros},
                                            {"key", zeros},
                                            {"value", b.input("v", DType::fp16, {1, 2, 1})},
                                            {"attn_mask", halves({2, 2}, {0, -kInf, 0, 0})}});
  EXPECT_THAT(emulate(b, y, {{"v", halves({1, 2, 1}, {2, 4})}}).to_vector<float>(),
              ElementsAre(3, 3));
}

}  // namespace
}  // namespace milane::testing

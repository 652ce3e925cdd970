#include "base/numbers.h"

#include <cmath>
#include <limits>

#include "base/shape.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

// IEEE 754 binary16, from its definition.
double half_by_definition(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 10) & 31;
  const double fraction = bits & 1023U;
  const double magnitude =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

TEST(Half, EveryFiniteValueConvertsExactlyAndTiesGoToEven) {
  std::vector<Half> halves;
  std::vector<float> exact;
  std::vector<float> middles;
  for (std::uint16_t bits = 0; bits < 0x7C00; ++bits) {
    halves.push_back({bits});
    exact.push_back(static_cast<float>(half_by_definition(bits)));
    middles.push_back(
        static_cast<float>((half_by_definition(bits) + half_by_definition(bits + 1U)) / 2));
  }
  const Shape shape{std::ssize(halves)};
  EXPECT_EQ(Tensor::from(shape, halves).to(DType::fp32), floats(shape, exact));
  const Tensor rounded = floats(shape, middles).to(DType::fp16);
  const auto vectorized = rounded.values<Half>();
  for (std::uint16_t bits = 0; bits < 0x7C00; ++bits) {
    ASSERT_EQ(to_float(Half{bits}), exact[bits]);
    ASSERT_EQ(to_half(middles[bits]).bits, bits + bits % 2);
    ASSERT_EQ(vectorized[bits].bits, bits + bits % 2);
  }
}

TEST(Half, KeepsInfinityAndNan) {
  const float infinity = std::numeric_limits<float>::infinity();
  std::vector<float> values(35, -infinity);
  values[1] = values[34] = std::nanf("");
  values[2] = values[33] = infinity;
  EXPECT_TRUE(is_close(halves({35}, values).to(DType::fp32), floats({35}, values)));
}

TEST(Half, ADoubleRoundsOnce) {
  // Through fp32 this would become a tie, and round down.
  EXPECT_EQ(to_float(to_half(1 + 0x1p-11 + 0x1p-40)), 1 + 0x1p-10F);
  EXPECT_TRUE(std::isinf(to_float(to_half(1e300))));
}

TEST(Convert, FloatsTruncateAndSaturate) {
  EXPECT_THAT(floats({5}, {-1.9F, 1.9F, 1e20F, -1e20F, std::nanf("")}).to_vector<std::int32_t>(),
              ElementsAre(-1, 1, INT32_MAX, INT32_MIN, 0));
  EXPECT_THAT(floats({2}, {-3, 300}).to_vector<std::uint8_t>(), ElementsAre(0, 255));
}

TEST(Convert, SmallIntegersPackLowBitsFirst) {
  const Tensor packed = ints({3}, {1, 2, 7}).to(DType::uint3);
  EXPECT_THAT(packed.bytes(), ElementsAre(std::byte{0b11'010'001}, std::byte{0b1}));
  EXPECT_THAT(packed.to_vector<std::int32_t>(), ElementsAre(1, 2, 7));
  EXPECT_THAT(ints({3}, {-8, -1, 7}).to(DType::int4).to_vector<float>(), ElementsAre(-8, -1, 7));
  EXPECT_EQ(Tensor::full(DType::uint6, {301}, 45),
            Tensor::full(DType::int32, {301}, 45).to(DType::uint6));
}

TEST(Convert, EightBitFloatsHaveTheirPublishedRanges) {
  EXPECT_EQ(Tensor::scalar(DType::fp8e4m3, 1e6).at(0), 448);
  EXPECT_EQ(Tensor::scalar(DType::fp8e4m3, 0x1p-9).at(0), 0x1p-9);
  EXPECT_EQ(Tensor::scalar(DType::fp8e5m2, -1e6).at(0), -57344);
  EXPECT_EQ(Tensor::scalar(DType::bf16, 257).at(0), 256);
}

TEST(Tensors, RefuseSizesThatOverflowOrPassTheLimit) {
  EXPECT_THAT(error_of([] { Tensor(DType::fp32, {1LL << 40, 1LL << 40}); }),
              HasSubstr("overflows"));
  EXPECT_THAT(error_of([] { Tensor(DType::fp32, {1LL << 40}); }),
              HasSubstr("--limit tensor-bytes"));
  EXPECT_THAT(error_of([] { Tensor(DType::fp32, Shape(17, 1)); }), HasSubstr("rank 17"));
  EXPECT_THAT(error_of([] { floats({3}, {1, 2}); }), HasSubstr("12 bytes"));
  EXPECT_THAT(error_of([] { floats({1}, {1}).values<Half>(); }), HasSubstr("fp16"));
}

TEST(Shapes, BroadcastAsInNumPy) {
  EXPECT_THAT(broadcast({8, 1, 6, 1}, {7, 1, 5}), ElementsAre(8, 7, 6, 5));
  EXPECT_THAT(broadcast({kUnknown, 1, kUnknown}, {4, kUnknown, 1}),
              ElementsAre(4, kUnknown, kUnknown));
  EXPECT_THAT(broadcast_strides({3, 1}, {2, 3, 4}), ElementsAre(0, 1, 0));
  EXPECT_THAT(error_of([] { broadcast({3}, {4}); }), HasSubstr("do not broadcast"));
}

}  // namespace
}  // namespace milane::testing

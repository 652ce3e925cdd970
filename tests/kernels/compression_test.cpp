// The small cases are the examples in Apple's op definitions.

#include "base/random.h"
#include "base/shape.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

Tensor stored_as(DType dtype, Shape shape, const std::vector<std::int32_t>& values) {
  return ints(std::move(shape), values).to(dtype);
}

TEST(Quantization, RoundsTiesToEvenAndSaturates) {
  EXPECT_EQ(evaluate("quantize", {{"input", floats({5}, {1, 3, -5, 1000, -1000})},
                                  {"scale", 2.0},
                                  {"zero_point", stored_as(DType::int8, {}, {1})},
                                  {"output_dtype", "int8"}})[0],
            stored_as(DType::int8, {5}, {1, 3, -1, 127, -128}));
}

TEST(Quantization, AVectorOfScalesLiesAlongTheAxis) {
  EXPECT_EQ(evaluate("constexpr_affine_dequantize",
                     {{"quantized_data", stored_as(DType::uint8, {2, 2}, {0, 1, 2, 255})},
                      {"zero_point", stored_as(DType::uint8, {}, {1})},
                      {"scale", halves({2}, {2, 0.5})},
                      {"axis", -1}})[0],
            halves({2, 2}, {-2, 0, 2, 127}));
}

// Large enough that chunks end inside rows and blocks.
TEST(CompressedWeights, EveryElementUsesItsOwnBlock) {
  Random random(7);
  const Shape shape = {6, 35, 45};
  const Tensor data = random.uniform(DType::fp32, shape, 0, 7.9).to(DType::uint3);
  for (const Shape& blocks : {Shape{1, 1, 1}, {6, 1, 1}, {2, 7, 1}, {1, 1, 45}, {3, 35, 5}}) {
    const Tensor scale = random.normal(DType::fp32, blocks);
    const Tensor offset = random.uniform(DType::fp32, blocks, -8, 7).to(DType::int4);
    const Tensor lut = random.normal(DType::fp16, {blocks[0], blocks[1], blocks[2], 8, 1});
    const Tensor scaled =
        evaluate("constexpr_blockwise_shift_scale",
                 {{"data", data.to(DType::int4)}, {"scale", scale}, {"offset", offset}})[0];
    const Tensor looked_up =
        evaluate("constexpr_lut_to_dense", {{"indices", data}, {"lut", lut}})[0];
    Shape index(3);
    for (std::int64_t i = 0; i < data.size(); ++i, advance(index, shape)) {
      std::int64_t block = 0;
      for (int axis = 0; axis < 3; ++axis) {
        block = block * blocks[axis] + index[axis] * blocks[axis] / shape[axis];
      }
      ASSERT_EQ(scaled.at(i),
                static_cast<float>((data.at(i) - offset.at(block)) * scale.at(block)));
      ASSERT_EQ(looked_up.at(i), lut.at(block * 8 + static_cast<std::int64_t>(data.at(i))));
    }
  }
}

TEST(CompressedWeights, VectorsFillTheirAxis) {
  const auto along = [](int axis) {
    return evaluate("constexpr_lut_to_dense",
                    {{"indices", stored_as(DType::uint1, {2, 2}, {0, 0, 1, 0})},
                     {"lut", floats({1, 1, 2, 2}, {1, 2, 3, 4})},
                     {"vector_axis", axis}})[0];
  };
  EXPECT_EQ(along(0), floats({4, 2}, {1, 1, 2, 2, 3, 1, 4, 2}));
  EXPECT_EQ(along(-1), floats({2, 4}, {1, 2, 1, 2, 3, 4, 1, 2}));
}

TEST(CompressedWeights, Ios16PacksLowBitsFirst) {
  const Tensor five = stored_as(DType::uint32, {1}, {5});
  EXPECT_EQ(evaluate("constexpr_lut_to_dense",
                     {{"indices", stored_as(DType::uint8, {2}, {0b01101100, 0b11})},
                      {"lut", floats({4}, {10, 11, 12, 13})},
                      {"shape", five}},
                     Opset::ios16)[0],
            floats({5}, {10, 13, 12, 11, 13}));
  const auto sparse = [&](int mask) {
    return evaluate("constexpr_sparse_to_dense",
                    {{"nonzero_data", floats({2}, {7, 8})},
                     {"mask", stored_as(DType::uint8, {1}, {mask})},
                     {"shape", five}},
                    Opset::ios16)[0];
  };
  EXPECT_EQ(sparse(0b01100), floats({5}, {0, 0, 7, 8, 0}));
  EXPECT_THAT(error_of([&] { sparse(0b01110); }), HasSubstr("3 bits set, but there are 2 values"));
}

TEST(CompressedWeights, SparseValuesKeepTheirPlaces) {
  const Tensor mask =
      stored_as(DType::uint1, {4, 4}, {1, 1, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 0, 0});
  const std::vector<Tensor> scaled =
      evaluate("constexpr_sparse_blockwise_shift_scale",
               {{"data_mask", mask},
                {"nonzero_data", stored_as(DType::uint4, {9}, {10, 11, 3, 4, 5, 6, 7, 8, 9})},
                {"scale", floats({1, 4}, {0.1, 0.2, 0.3, 0.4})},
                {"offset", floats({1, 4}, {1, 2, 3, 4})}});
  EXPECT_EQ(scaled[0], mask);
  EXPECT_TRUE(is_close(scaled[1], floats({9}, {0.9, 1.8, 0.2, 0.4, 0.6, 0.9, 1.2, 0.7, 1.4})));

  EXPECT_THAT(
      evaluate("constexpr_lut_to_sparse",
               {{"indices_mask", stored_as(DType::uint1, {1, 3}, {1, 0, 1})},
                {"indices_nonzero_data", stored_as(DType::uint1, {2}, {1, 0})},
                {"lut", floats({1, 1, 2, 2}, {1, 2, 3, 4})},
                {"vector_axis", 0}}),
      ElementsAre(stored_as(DType::uint1, {2, 3}, {1, 0, 1, 1, 0, 1}), floats({4}, {3, 1, 4, 2})));
}

TEST(CompressedWeights, TablesMustFitTheirIndices) {
  const auto with_table = [](const Shape& lut) {
    return error_of([&] {
      evaluate("constexpr_lut_to_dense",
               {{"indices", Tensor(DType::uint2, {4})}, {"lut", Tensor(DType::fp16, lut)}});
    });
  };
  EXPECT_THAT(with_table({1, 2, 1}), HasSubstr("need a 'lut' of 4 entries"));
  EXPECT_THAT(with_table({3, 4, 1}), HasSubstr("equal blocks"));
  EXPECT_THAT(with_table({1, 4, 2}), HasSubstr("'vector_axis'"));
}

}  // namespace
}  // namespace milane::testing

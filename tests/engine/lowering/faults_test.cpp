// Each silent fault shows in the program as it is, and not in the lowered one.

#include "engine/lowering/lowered.h"
#include "engine/rules/rules.h"
#include "milane/model.h"

namespace milane::engine {
namespace {

using namespace milane::testing;

class SilentFault : public LoweringTest {
 protected:
  void expect_mended(Var y, const std::string& chip, const NamedTensors& inputs,
                     double tolerance = 4e-3) {
    const Program program = build({y});
    const Model as_is(program, {.device = "sim:" + chip, .threads = 1, .as_is = true});
    EXPECT_FALSE(agree(as_is.predict(inputs), run_reference(program, inputs), tolerance));
    expect_on_engine(program, chip, tolerance, inputs);
  }
};

TEST_F(SilentFault, AttentionIgnoresItsMask) {
  const Var x = input({1, 3, 4});
  const Tensor causal = ints({3, 3}, {1, 0, 0, 1, 1, 0, 1, 1, 1}).to(DType::boolean);
  expect_mended(b.op("scaled_dot_product_attention",
                     {{"query", x}, {"key", x}, {"value", x}, {"attn_mask", causal}}),
                "m4", {{"x0", random.normal(DType::fp16, {1, 3, 4})}});
}

TEST_F(SilentFault, RoundingDropsAScale) {
  expect_mended(b.unary("floor", input({4})) * -1.206, "m5",
                {{"x0", halves({4}, {11.2265625, -3.7, 2.5, -11.226})}}, 1e-3);
}

TEST_F(SilentFault, RoundIsOffForLargeInputs) {
  expect_mended(b.unary("round", input({4})), "m5",
                {{"x0", halves({4}, {1024, 1025, -2047, 3.75})}}, 0);
}

TEST_F(SilentFault, SoftplusOverflows) {
  expect_mended(b.unary("softplus", input({5})), "m5", {{"x0", halves({5}, {-20, 0.5, 5, 11, 12})}},
                1e-3);
}

TEST_F(SilentFault, LogSumExpOverflows) {
  expect_mended(b.reduce("reduce_log_sum_exp", input({2, 32}), {1}, false), "m4",
                {{"x0", random.uniform(DType::fp16, {2, 32}, 8, 10)}}, 1e-3);
}

TEST_F(SilentFault, LogOfSoftmaxLosesSmallProbabilities) {
  const Var y = b.op("log", {{"x", b.softmax(input({1, 3}))}, {"epsilon", 0.0}});
  expect_mended(y, "m4", {{"x0", halves({1, 3}, {0, 12.5, 1})}});
}

TEST_F(SilentFault, AnOffsetSliceSaturates) {
  const Var y = b.op(
      "slice_by_index",
      {{"x", input({2, 3, 6})}, {"begin", {0, 1, 1}}, {"end", {2, 3, 6}}, {"stride", {1, 1, 2}}});
  expect_mended(y, "m1", {{"x0", random.uniform(DType::fp16, {2, 3, 6}, 5000, 60000)}}, 0);
}

TEST_F(SilentFault, Int8WeightsCapTheActivations) {
  const Var w = b.op("constexpr_affine_dequantize",
                     {{"quantized_data", ints({2, 2}, {100, -50, 3, 127}).to(DType::int8)},
                      {"zero_point", Tensor::scalar(DType::int8, 0)},
                      {"scale", halves({2}, {0.004, 0.002})},
                      {"axis", 0}});
  expect_mended(b.matmul(input({1, 2}), w, false, true), "m2",
                {{"x0", halves({1, 2}, {5000, 20000})}}, 1e-3);
}

TEST_F(SilentFault, ASumSaturates) {
  const Var x = b.op("clip", {{"x", input({1, 40})}, {"alpha", 1000.0}, {"beta", 1100.0}});
  const Var ones = b.constant(Tensor::full(DType::fp16, {2, 40}, 1));
  expect_mended(b.linear(x, ones, weight({2})), "m4",
                {{"x0", Tensor::full(DType::fp16, {1, 40}, 1050)}}, 1e-3);
}

TEST_F(SilentFault, TinyProductsVanish) {
  const Var x = b.unary("tanh", input({2, 64})) * 0x1p-9;
  const Var y = b.linear(x, weight({4, 64}, 0x1p-8)) * 0x1p14;
  expect_mended(y, "m4", {{"x0", random.normal(DType::fp16, {2, 64})}});
}

// Nobody has published which elements come out wrong, so the emulator cannot show this one.
TEST_F(SilentFault, SlicesAreNotJoinedAlongTheWidth) {
  const Var x = input({2, 8});
  const Program program = build({b.concat({b.slice(x, 1, 5, 2), b.slice(x, 1, 1, 3)}, 1)});
  const Chip& chip = find_chip("m1");
  const SurveyOptions rule{.rule = "slice-concat-width"};
  EXPECT_EQ(find_faults(*function_of(program), chip, rule).size(), 1U);
  EXPECT_TRUE(
      find_faults(*lower(*function_of(program), chip).segments.at(0).function, chip, rule).empty());
  expect_on_engine(program, "m1", 0);
}

}  // namespace
}  // namespace milane::engine

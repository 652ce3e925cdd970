// Products, convolutions, pools and recurrent ops, on values small enough to work out from Apple's
// definitions. tests/oracle/test_operators.py compares them with PyTorch.

#include <numeric>

#include "base/random.h"
#include "kernels/reference.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

double sum_of_products(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = a.to_vector<double>();
  const std::vector<double> right = b.to_vector<double>();
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

TEST(Matmul, TransposesEitherOperand) {
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(evaluate("matmul", {{"x", x}, {"y", x}, {"transpose_y", true}})[0],
            floats({2, 2}, {14, 32, 32, 77}));
  EXPECT_EQ(evaluate("matmul", {{"x", x}, {"y", x}, {"transpose_x", true}})[0],
            floats({3, 3}, {17, 22, 27, 22, 29, 36, 27, 36, 45}));
}

TEST(Matmul, BroadcastsBatchesAndDropsTheAxisOfAVector) {
  const Tensor v = floats({2}, {1, 10});
  const Tensor batch = floats({2, 2, 1}, {1, 2, 3, 4});
  EXPECT_EQ(evaluate("matmul", {{"x", v}, {"y", v}})[0], floats({}, {101}));
  EXPECT_EQ(evaluate("matmul", {{"x", v}, {"y", batch}})[0], floats({2, 1}, {21, 43}));
  EXPECT_EQ(evaluate("matmul", {{"x", floats({2, 1, 1, 2}, {1, 0, 0, 1})}, {"y", batch}})[0],
            floats({2, 2, 1, 1}, {1, 3, 2, 4}));
}

TEST(Matmul, IsExactForLargeIntegers) {
  EXPECT_EQ(evaluate("linear", {{"x", ints({2}, {16777217, 1})},
                                {"weight", ints({1, 2}, {3, 1})},
                                {"bias", ints({1}, {1})}})[0],
            ints({1}, {50331653}));
}

TEST(Matmul, KeepsTheTypeOfItsVariableOperandAtRunTime) {
  Builder b;
  const Tensor weight = floats({1, 1}, {3});
  const Var y = b.op("matmul", {{"x", weight}, {"y", b.input("x", DType::fp16, {1, 1})}});
  const std::vector operands = {weight, halves({1, 1}, {2})};
  EXPECT_EQ(kernels::evaluate(*y.value().producer, operands)[0], halves({1, 1}, {6}));
}

TEST(Einsum, BroadcastsBatchAndHeight) {
  Builder b;
  const std::vector values = {b.constant(floats({1, 1, 2, 2}, {1, 2, 3, 4})),
                              b.constant(floats({2, 2, 1, 1}, {1, 10, 100, 1000}))};
  const mil::Op& op =
      *b.op("einsum", {{"values", values}, {"equation", "nchw,nwhu->nchu"}}).value().producer;
  const std::vector operands = {*values[0].value().data(), *values[1].value().data(),
                                *op.constant("equation")};
  EXPECT_EQ(kernels::evaluate(op, operands)[0], floats({2, 1, 2, 1}, {21, 43, 2100, 4300}));
}

TEST(Attention, BoolMaskNamesTheKeysThatTakePart) {
  const Tensor zeros(DType::fp32, {1, 2, 1});
  const Tensor causal = ints({2, 2}, {1, 0, 1, 1}).to(DType::boolean);
  EXPECT_EQ(evaluate("scaled_dot_product_attention", {{"query", zeros},
                                                      {"key", zeros},
                                                      {"value", floats({1, 2, 1}, {2, 6})},
                                                      {"attn_mask", causal}})[0],
            floats({1, 2, 1}, {2, 4}));
}

TEST(Convolution, SameModesPutTheOddPadOnOppositeSides) {
  const auto convolve = [](const char* pad_type) {
    return evaluate("conv", {{"x", floats({1, 1, 3}, {1, 2, 3})},
                             {"weight", floats({1, 1, 2}, {1, 10})},
                             {"pad_type", pad_type}})[0];
  };
  EXPECT_EQ(convolve("valid"), floats({1, 1, 2}, {21, 32}));
  EXPECT_EQ(convolve("same"), floats({1, 1, 3}, {21, 32, 3}));
  EXPECT_EQ(convolve("same_lower"), floats({1, 1, 3}, {10, 21, 32}));
}

TEST(Convolution, QuantizedWeightsAreScaledByOutputChannel) {
  // The filters become {1, 1.5} and {5, 9}.
  const Operands operands = {{"x", floats({1, 1, 2}, {1, 10})},
                             {"weight", ints({2, 1, 2}, {0, 1, 2, 4}).to(DType::uint8)},
                             {"quantization_type", "linear"},
                             {"quant_scale", floats({2}, {0.5, 2})},
                             {"quant_bias", 1.0}};
  EXPECT_EQ(evaluate("conv_quantized", operands)[0], floats({1, 2, 1}, {16, 95}));
}

// <conv(x), y> = <x, conv_transpose(y)>, whatever the geometry.
TEST(Convolution, TransposeIsTheAdjoint) {
  Random random(7);
  for (int trial = 0; trial < 150; ++trial) {
    const std::int64_t groups = random.integer(1, 3);
    Shape weight = {groups * random.integer(1, 2), random.integer(1, 2)};
    Shape input = {random.integer(1, 2), groups * weight[1]};
    Shape strides;
    Shape dilations;
    Shape pad;
    for (int axis = 0; axis <= trial % 3; ++axis) {
      weight.push_back(random.integer(1, 3));
      strides.push_back(random.integer(1, 3));
      dilations.push_back(random.integer(1, 2));
      input.push_back((weight.back() - 1) * dilations.back() + random.integer(1, 4));
      pad.insert(pad.end(), {random.integer(0, 3), random.integer(0, 3)});
    }
    const char* pad_type = trial % 5 == 0 ? "valid" : trial % 2 == 0 ? "same" : "custom";
    const Tensor x = random.normal(DType::fp32, input);
    Operands operands = {{"x", x},
                         {"weight", random.normal(DType::fp32, weight)},
                         {"strides", strides},
                         {"dilations", dilations},
                         {"pad_type", pad_type},
                         {"pad", pad},
                         {"groups", groups}};
    const Tensor forward = evaluate("conv", operands)[0];
    const Tensor y = random.normal(DType::fp32, forward.shape());
    operands[0].second = y;
    operands.emplace_back("output_shape", input);
    EXPECT_NEAR(sum_of_products(forward, y),
                sum_of_products(x, evaluate("conv_transpose", operands)[0]), 1e-3)
        << trial;
  }
}

TEST(Pool, AverageCountsPaddingButNotTheOverhangOfCeilMode) {
  const auto average = [](bool exclude) {
    return evaluate("avg_pool", {{"x", floats({1, 1, 4}, {3, 6, 9, 12})},
                                 {"kernel_sizes", Shape{3}},
                                 {"strides", Shape{2}},
                                 {"pad_type", "custom"},
                                 {"pad", {1, 1}},
                                 {"ceil_mode", true},
                                 {"exclude_padding_from_average", exclude}})[0];
  };
  EXPECT_EQ(average(false), floats({1, 1, 3}, {3, 9, 6}));
  EXPECT_EQ(average(true), floats({1, 1, 3}, {4.5, 9, 12}));
}

TEST(Pool, PaddingNeverWinsAMaximum) {
  const Operands operands = {
      {"x", floats({1, 1, 2}, {-3, -4})}, {"kernel_sizes", Shape{2}}, {"pad_type", "same"}};
  EXPECT_EQ(evaluate("max_pool", operands)[0], floats({1, 1, 2}, {-3, -4}));
  EXPECT_EQ(evaluate("l2_pool", operands)[0], floats({1, 1, 2}, {5, 4}));
}

TEST(Recurrent, ReverseListsOutputsInTheOrderItMakesThem) {
  const Tensor one = floats({1, 1}, {1});
  const std::vector<Tensor> results = evaluate("rnn", {{"x", floats({3, 1, 1}, {1, 10, 100})},
                                                       {"initial_h", one},
                                                       {"weight_ih", one},
                                                       {"weight_hh", one},
                                                       {"activation", "linear"},
                                                       {"direction", "reverse"},
                                                       {"output_sequence", true}});
  EXPECT_THAT(results, ElementsAre(floats({3, 1, 1}, {101, 111, 112}), floats({1, 1}, {112})));
}

TEST(Recurrent, ResetAfterScalesTheHiddenBiasToo) {
  // The reset gate is 0.5 and the update gate 0, so the state is the output gate.
  const auto gru = [](bool reset_after) {
    return evaluate("gru", {{"x", floats({1, 1, 1}, {1})},
                            {"initial_h", floats({1, 1}, {4})},
                            {"weight_ih", floats({3, 1}, {0.5, 1, 0})},
                            {"weight_hh", floats({3, 1}, {0, 10, 0})},
                            {"bias", floats({3}, {0, 200, 0})},
                            {"input_bias", floats({3}, {0, 1000, 0})},
                            {"activation", "linear"},
                            {"recurrent_activation", "linear"},
                            {"reset_after", reset_after}})[1];
  };
  EXPECT_EQ(gru(false), floats({1, 1}, {1221}));
  EXPECT_EQ(gru(true), floats({1, 1}, {1121}));
}

TEST(Recurrent, LstmClipsTheCellBeforeTheOutputPeephole) {
  // Gates i = 1, f = 2 and z = 4 give a cell of 6, clipped to 5; o = 3 + 5.
  const Tensor one = floats({1, 1}, {1});
  const std::vector<Tensor> results = evaluate("lstm", {{"x", floats({1, 1, 1}, {1})},
                                                        {"initial_h", one},
                                                        {"initial_c", one},
                                                        {"weight_ih", floats({4, 1}, {1, 2, 3, 4})},
                                                        {"weight_hh", Tensor(DType::fp32, {4, 1})},
                                                        {"peephole", floats({3}, {0, 0, 1})},
                                                        {"clip", 5.0},
                                                        {"activation", "linear"},
                                                        {"recurrent_activation", "linear"},
                                                        {"cell_activation", "linear"}});
  EXPECT_THAT(results,
              ElementsAre(floats({1, 1, 1}, {40}), floats({1, 1}, {40}), floats({1, 1}, {5})));
}

}  // namespace
}  // namespace milane::testing

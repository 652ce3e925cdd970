// Ops and forms that the engine refuses, each against its reference kernel.

#include "engine/lowering/lowered.h"

namespace milane::engine {
namespace {

using namespace milane::testing;
using Decompose = LoweringTest;

Tensor evenly(double low, double high, int count) {
  std::vector<float> values;
  for (int i = 0; i < count; ++i)
    values.push_back(static_cast<float>(low + (high - low) * i / (count - 1)));
  return halves({count}, values);
}

TEST_F(Decompose, InverseAndHyperbolicFunctions) {
  const Var x = input({201});
  const Program program =
      build({b.unary("asin", x), b.unary("acos", x), b.unary("atanh", x * 0.875),
             b.unary("sinh", x * 2.0), b.unary("cosh", x * 2.0)});
  expect_on_engine(program, "m4", 4e-3, {{"x0", evenly(-1, 1, 201)}});
}

TEST_F(Decompose, SineAndCosineBeforeM3) {
  const Var x = input({401});
  const Program program = build({b.unary("sin", x), b.unary("cos", x)});
  expect_on_engine(program, "m1", 4e-3, {{"x0", evenly(-10, 10, 401)}});
  expect_on_engine(program, "m2", 6e-3, {{"x0", evenly(-4000, 4000, 401)}});
  expect_on_engine(program, "m1", 3e-2, {{"x0", evenly(-60000, 60000, 401)}});
}

TEST_F(Decompose, LogicAndBoolPorts) {
  const Var p = b.binary("greater", input({3, 8}), 0);
  const Var q = b.cast(b.unary("relu", input({8})), DType::boolean);
  const Var r = input({3, 1}, DType::boolean);
  expect_on_engine(build({b.binary("logical_and", p, q), b.binary("logical_or", p, r),
                          b.cast(b.binary("logical_xor", p, q), DType::int32)}),
                   "m1", 0);
}

TEST_F(Decompose, ProductsSumsAndBands) {
  const Var x = input({3, 5, 6});
  std::vector<Var> outputs = {b.reduce("reduce_prod", x, {1}, false),
                              b.reduce("reduce_prod", x, {0, 2}),
                              b.op("band_part", {{"x", x}, {"lower", 1}, {"upper", 2}})};
  for (const int axis : {0, 2}) {
    for (const bool flag : {false, true}) {
      outputs.push_back(
          b.op("cumsum", {{"x", x}, {"axis", axis}, {"exclusive", flag}, {"reverse", axis == 0}}));
    }
  }
  expect_on_engine(build(outputs), "m1");
}

TEST_F(Decompose, MovesWithConstantPlaces) {
  const Var x = input({4, 9, 7});
  const Var update = input({2, 3});
  const Program program = build({
      b.op("gather", {{"x", x}, {"indices", ints({2, 3}, {0, 2, 4, -1, 3, 3})}, {"axis", 1}}),
      b.op("gather", {{"x", x}, {"indices", {6, 1, 2}}, {"axis", -1}}),
      b.op("sliding_windows", {{"x", x}, {"axis", 1}, {"size", 2}, {"stride", 2}}),
      b.op("sliding_windows", {{"x", x}, {"axis", 2}, {"size", 5}}),
      b.op("slice_update", {{"x", x},
                            {"update", update},
                            {"begin", {1, 8, 2}},
                            {"end", {3, 9, 5}},
                            {"squeeze_mask", std::vector{false, true, false}}}),
      b.op("pad", {{"x", x}, {"pad", {1, 2, 0, 0, 1, 0}}, {"constant_val", 3.0}}),
      b.op("pad", {{"x", x}, {"pad", {1, 3, 2, 1}}, {"mode", "reflect"}}),
  });
  expect_on_engine(program, "m1", 0);
  expect_on_engine(program, "m5", 0);
}

TEST_F(Decompose, ScattersAtConstantPlaces) {
  const Var x = input({3, 7, 4});
  const auto scatter = [&](const Shape& indices, Var updates, int axis, const char* mode) {
    return b.op(
        "scatter",
        {{"data", x}, {"indices", indices}, {"updates", updates}, {"axis", axis}, {"mode", mode}});
  };
  const Var rows = b.unary("abs", input({3, 4, 4})) + 1;
  std::vector<Var> outputs = {scatter({1, 2, 0}, input({3, 7, 4}), 0, "update"),
                              scatter({2}, input({3, 7, 1}), -1, "add")};
  for (const char* mode : {"update", "add", "sub", "mul", "div", "max", "min"}) {
    outputs.push_back(scatter({-1, 2, 3, 0}, rows, 1, mode));
  }
  expect_on_engine(build(outputs), "m1");
}

TEST_F(Decompose, AScatterThatMeetsAPlaceTwiceKeepsItsMeaning) {
  const Program program = build({b.op("scatter", {{"data", input({5})},
                                                  {"indices", {1, 2, 3, 2}},
                                                  {"updates", input({4})},
                                                  {"mode", "add"}})});
  const NamedTensors inputs = normal_inputs(program);
  EXPECT_TRUE(agree(run_reference(lower(*function_of(program), find_chip("m4")), inputs),
                    run_reference(program, inputs), 1e-3));
}

TEST_F(Decompose, Recurrences) {
  const Var x = input({3, 2, 5});
  const Var h = input({2, 4});
  const Var both = input({2, 8});
  const auto cell = [&](std::string_view kind, int gates, Operands more) {
    more.insert(more.end(), {{"x", x},
                             {"weight_ih", weight({gates * 4, 5})},
                             {"weight_hh", weight({gates * 4, 4})},
                             {"bias", weight({gates * 4})},
                             {"output_sequence", true}});
    return b.ops(kind, more);
  };
  std::vector<Var> outputs;
  for (const std::vector<Var>& results : {
           cell("rnn", 1, {{"initial_h", h}, {"direction", "reverse"}, {"activation", "relu"}}),
           cell("gru", 3, {{"initial_h", h}}),
           cell("gru", 3, {{"initial_h", h}, {"reset_after", true}, {"input_bias", weight({12})}}),
           cell("lstm", 4,
                {{"initial_h", h}, {"initial_c", h}, {"peephole", weight({12})}, {"clip", 0.5}}),
           cell("lstm", 4,
                {{"initial_h", both},
                 {"initial_c", both},
                 {"direction", "bidirectional"},
                 {"weight_ih_back", weight({16, 5})},
                 {"weight_hh_back", weight({16, 4})}}),
       }) {
    outputs.insert(outputs.end(), results.begin(), results.end());
  }
  expect_on_engine(build(outputs), "m1", 1e-2);
}

TEST_F(Decompose, ALoopOfConstantCount) {
  const Var x = input({4});
  mil::Draft& draft = b.draft();
  mil::Op loop =
      draft.make_op("while_loop", {{"loop_vars", std::vector{b.constant(ints({}, {0})), x}}}, {});
  for (const bool is_body : {false, true}) {
    loop.blocks.push_back(draft.block([&] {
      const Var count = draft.parameter("count", {DType::int32, {}});
      const Var value = draft.parameter("value", x.value().type);
      return is_body ? std::vector{count + 1, value * 0.5 + x}
                     : std::vector{b.binary("less", count, 3)};
    }));
  }
  expect_on_engine(build({draft.append(std::move(loop))[1]}), "m4");
}

TEST_F(Decompose, ListsWithConstantIndices) {
  Var list = b.op("make_list", {{"init_length", 4},
                                {"elem_shape", std::vector{b.constant(ints({}, {2}))}},
                                {"dtype", "fp32"}});
  list = b.op("list_scatter",
              {{"ls", list}, {"indices", {2, 0, 1}}, {"value", input({3, 2}, DType::fp32)}});
  const Var first = b.op("list_read", {{"ls", list}, {"index", 0}});
  list = b.op("list_write", {{"ls", list}, {"index", 1}, {"value", first * 2.0}});
  expect_on_engine(build({b.op("list_gather", {{"ls", list}, {"indices", {1, 2}}})}), "m1", 0);
}

TEST_F(Decompose, WideKernels) {
  const auto conv = [&](const Shape& x, const Shape& kernel, Operands more) {
    more.insert(more.end(),
                {{"x", input(x)}, {"weight", weight(kernel, 0.1)}, {"bias", weight({kernel[0]})}});
    return b.op("conv", more);
  };
  const Program program = build({
      conv({1, 2, 4, 30}, {3, 2, 3, 16}, {{"pad_type", "same"}}),
      conv({1, 2, 200}, {4, 1, 70},
           {{"groups", 2}, {"dilations", {2}}, {"pad_type", "custom"}, {"pad", {3, 1}}}),
      conv({2, 1, 301}, {3, 1, 64}, {{"strides", {24}}}),
      conv({1, 4, 32, 35}, {2, 2, 16, 16},
           {{"strides", {16, 16}}, {"groups", 2}, {"pad_type", "same"}}),
      conv({1, 1, 20, 20}, {1, 1, 17, 17}, {}),
      b.op("conv_transpose",
           {{"x", input({1, 2, 9})}, {"weight", weight({2, 3, 16})}, {"strides", {8}}}),
  });
  expect_on_engine(program, "m1");
}

TEST_F(Decompose, WideTransposedKernels) {
  const auto spread = [&](const Shape& x, const Shape& kernel, Operands more) {
    more.insert(more.end(), {{"x", input(x)}, {"weight", weight(kernel, 0.1)}});
    return b.op("conv_transpose", more);
  };
  const Program program = build({
      spread({2, 4, 7}, {4, 3, 32},
             {{"strides", {16}}, {"groups", 2}, {"bias", weight({6})}, {"pad_type", "same"}}),
      spread({1, 3, 5}, {3, 1, 400}, {{"strides", {90}}}),
      spread({1, 2, 9}, {2, 2, 41}, {{"strides", {2}}}),
      spread({1, 2, 2, 3}, {2, 3, 16, 16}, {{"strides", {16, 16}}, {"bias", weight({3})}}),
      spread({1, 2, 3, 2}, {2, 1, 64, 33},
             {{"strides", {32, 8}}, {"pad_type", "custom"}, {"pad", {16, 3, 0, 9}}}),
      spread({1, 2, 3, 2}, {2, 1, 3, 32},
             {{"strides", {2, 4}}, {"bias", weight({1})}, {"output_shape", {1, 1, 8, 39}}}),
  });
  for (const char* chip : {"m1", "m5"}) expect_on_engine(program, chip);
}

TEST_F(Decompose, ThreeSpatialAxesAndRunTimeKernels) {
  const Var x = input({2, 2, 5, 4, 6});
  const Program program = build({
      b.op("conv", {{"x", x},
                    {"weight", weight({4, 1, 3, 2, 2})},
                    {"bias", weight({4})},
                    {"groups", 2},
                    {"strides", {2, 1, 2}},
                    {"pad_type", "same"}}),
      b.op("conv", {{"x", x}, {"weight", input({3, 2, 2, 1, 3})}, {"dilations", {2, 1, 1}}}),
  });
  expect_on_engine(program, "m1");
}

TEST_F(Decompose, TooManyAxes) {
  const Var x = b.reshape(input({8, 9, 4}), {2, 2, 2, 3, 3, 4});
  const auto flat = [&](Var v) { return b.reshape(v, {24, 12}); };
  const Var q = input({2, 2, 3, 4, 5});
  expect_on_engine(build({flat(b.transpose(x, {0, 1, 3, 2, 4, 5}) * weight({3, 1, 3, 4})),
                          flat(b.transpose(x, {5, 3, 1, 4, 2, 0})),
                          b.matmul(q, input({2, 2, 1, 6, 5}), false, true),
                          b.matmul(q, input({2, 1, 3, 4, 2}), true), b.linear(q, weight({3, 5}))}),
                   "m1");
}

TEST_F(Decompose, RefusedPatterns) {
  const Var x = input({4, 100});
  const Var rotated = b.concat({b.slice(x, 1, 50, 50) * -1.0, b.slice(x, 1, 0, 50)}, 1);
  const Var tall = b.reshape(input({2, 1024}), {2, 1024, 1, 1});
  const Var normed = b.op("layer_norm", {{"x", tall}, {"axes", {1}}});
  const Var affine = normed * weight({1, 1024, 1, 1}) + weight({1, 1024, 1, 1});
  const Program program =
      build({b.reduce("reduce_sum", x, {1}) * 0.0, b.unary("relu", b.unary("square", x)), rotated,
             b.reshape(affine, {2, 1024}), x, b.reduce("reduce_sum", input({300, 4, 1, 1}), {1})});
  for (const char* chip : {"m1", "m3", "m5"}) expect_on_engine(program, chip);
}

TEST_F(Decompose, TheOneRefusedProductSize) {
  expect_on_engine(build({b.matmul(input({128, 8192}), weight({2, 8192}, 0.05), false, true)}),
                   "m1");
}

}  // namespace
}  // namespace milane::engine

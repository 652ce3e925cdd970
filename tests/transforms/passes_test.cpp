#include "base/random.h"
#include "interpreter/interpreter.h"
#include "support/expect.h"
#include "support/programs.h"
#include "transforms/fold.h"
#include "transforms/simplify.h"
#include "transforms/specialize.h"
#include "transforms/upgrade.h"

namespace milane::transforms {
namespace {

using namespace milane::testing;

mil::FunctionPtr flatten_rows() {
  Builder b;
  const Var x = b.input("x", DType::fp32, {kUnknown, 2, 3});
  const Var rows = b.slice(b.op("shape", {{"x", x}}), 0, 0, 1) * 2;
  const Var shape = b.concat({rows, b.constant(ints({1}, {3}))}, 0);
  return function_of(b.build({{"y", b.op("reshape", {{"x", x}, {"shape", shape}})}}));
}

TEST(Specialize, FoldsWhatIsComputedFromShapes) {
  const mil::FunctionPtr fixed = specialize(*flatten_rows(), {{"x", {5, 2, 3}}});
  EXPECT_THAT(kinds_of(*fixed), ElementsAre("reshape"));
  EXPECT_EQ(fixed->body.outputs[0]->shape(), (Shape{10, 3}));
}

TEST(Specialize, NamesWhatIsWrongWithAShape) {
  const mil::FunctionPtr function = flatten_rows();
  EXPECT_THAT(error_of([&] { specialize(*function); }), HasSubstr("no default shape"));
  EXPECT_THAT(error_of([&] { specialize(*function, {{"x", {5, 3, 3}}}); }),
              HasSubstr("must be [?, 2, 3]"));
  EXPECT_THAT(error_of([&] { specialize(*function, {{"z", {1}}}); }), HasSubstr("no input 'z'"));
}

TEST(Specialize, HoldsAFlexiblePortToItsShapes) {
  Port port{.name = "x", .shape = {1, kUnknown}};
  port.flexible = FlexibleShape{.default_shape = {1, 8}, .ranges = {{1, 1}, {4, 16}}};
  EXPECT_EQ(default_shape(port), (Shape{1, 8}));
  check_shape(port, {1, 16});
  EXPECT_THAT(error_of([&] { check_shape(port, {1, 17}); }), HasSubstr("[1, 4 to 16]"));
  port.flexible = FlexibleShape{.enumerated = {{1, 8}, {1, 32}}};
  EXPECT_THAT(error_of([&] { check_shape(port, {1, 9}); }), HasSubstr("[1, 8] or [1, 32]"));
}

TEST(Fold, ComputesOpsOnConstants) {
  Builder b;
  const Var table = b.transpose(b.constant(floats({2, 2}, {1, 2, 3, 4})), {1, 0}) * 2.0;
  const auto folded = fold(*function_of(b.build({{"y", b.input("x", DType::fp32, {1}) + table}})));
  ASSERT_THAT(kinds_of(*folded), ElementsAre("add"));
  EXPECT_EQ(*folded->body.ops[0]->constant("y"), floats({2, 2}, {2, 6, 4, 8}));
}

TEST(Fold, LeavesBroadcastsAndRandomOps) {
  Builder b;
  const Var outer =
      b.constant(Tensor(DType::fp32, {512, 1})) + b.constant(Tensor(DType::fp32, {1, 512}));
  const Var noise = b.op("random_uniform", {{"shape", {2}}});
  EXPECT_THAT(kinds_of(*fold(*function_of(b.build({{"outer", outer}, {"noise", noise}})))),
              ElementsAre("add", "random_uniform"));
}

mil::FunctionPtr palettized() {
  Builder b(Opset::ios16);
  // Two bits an index, the lowest first: 0, 1, 2, 3, 3, 0.
  const Var weight = b.op("constexpr_lut_to_dense",
                          {{"indices", Tensor::from<std::uint8_t>({2}, {0b11100100, 0b0011})},
                           {"lut", floats({4}, {10, 20, 30, 40})},
                           {"shape", Tensor::from<std::uint32_t>({2}, {2, 3})}});
  return function_of(b.build({{"y", b.input("x", DType::fp32, {1}) + weight}}));
}

TEST(Fold, DecodesCompressedWeightsOnlyIfAsked) {
  EXPECT_THAT(kinds_of(*fold(*palettized())), ElementsAre("constexpr_lut_to_dense", "add"));
  EXPECT_THAT(kinds_of(*fold(*palettized(), {.keep_compressed = false})), ElementsAre("add"));
}

TEST(Fold, WorksWithoutWeightData) {
  Builder b;
  const Var weight = b.transpose(absent_constant(b, "w", {DType::fp16, {4, 8}}), {1, 0});
  const auto folded =
      fold(*function_of(b.build({{"y", b.input("x", DType::fp16, {8, 4}) + weight}})));
  ASSERT_THAT(kinds_of(*folded), ElementsAre("add"));
  EXPECT_EQ(folded->body.ops[0]->input("y").shape(), (Shape{8, 4}));
  EXPECT_EQ(folded->body.ops[0]->constant("y"), nullptr);
}

TEST(Upgrade, KeepsAPaletteAndItsValues) {
  const mil::FunctionPtr upgraded = upgrade(*palettized());
  EXPECT_EQ(upgraded->opset, Opset::ios18);
  EXPECT_EQ(upgraded->body.ops[0]->input("indices").dtype(), DType::uint2);
  EXPECT_EQ(interpreter::run(*upgraded, {{"x", floats({1}, {0})}}).at("y"),
            floats({2, 3}, {10, 20, 30, 40, 40, 10}));
}

TEST(Simplify, RemovesRepeatsAndOpsThatCancel) {
  Builder b;
  const Var x = b.input("x", DType::fp16, {2, 3, 4});
  Var same = b.transpose(b.transpose(x, {1, 2, 0}), {2, 0, 1});
  same = b.reshape(b.op("expand_dims", {{"x", same}, {"axes", {0}}}), {2, 3, 4});
  same = b.unary("identity", b.cast(b.cast(same, DType::fp32), DType::fp16));
  const auto simple = simplify(*function_of(b.build({{"y", x * 2.0 + same * 2.0}})));
  EXPECT_THAT(kinds_of(*simple), ElementsAre("mul", "add"));
}

TEST(Simplify, KeepsWhatChangesAValue) {
  Builder b;
  const Var x = b.input("x", DType::fp32, {2});
  const Var state = b.state("s", DType::fp32, {2});
  const Var before = b.read_state(state);
  b.write_state(state, b.cast(b.cast(x, DType::fp16), DType::fp32));
  const auto noise = [&] { return b.op("random_uniform", {{"shape", {2}}}); };
  const Var sum = b.concat({before, b.read_state(state), noise(), noise(), x * 2.0, x * 3.0}, 0);
  const auto function = function_of(b.build({{"y", sum}}));
  EXPECT_EQ(kinds_of(*simplify(*function)), kinds_of(*function));
}

TEST(Simplify, ComposesTransposes) {
  Builder b;
  const Var x = b.input("x", DType::fp32, {2, 3, 4});
  const auto function =
      function_of(b.build({{"y", b.transpose(b.transpose(x, {1, 2, 0}), {0, 2, 1})}}));
  const NamedTensors inputs = {{"x", Random(1).normal(DType::fp32, {2, 3, 4})}};
  EXPECT_THAT(kinds_of(*simplify(*function)), ElementsAre("transpose"));
  EXPECT_EQ(interpreter::run(*simplify(*function), inputs), interpreter::run(*function, inputs));
}

TEST(Simplify, TakesOneSideOfAConstantCond) {
  Builder b;
  const Var x = b.input("x", DType::fp32, {2});
  mil::Op cond = b.draft().make_op("cond", {{"pred", false}}, {});
  for (const char* kind : {"relu", "tanh"}) {
    cond.blocks.push_back(b.draft().block([&] { return std::vector{b.unary(kind, x)}; }));
  }
  const Var y = b.draft().append(std::move(cond))[0];
  EXPECT_THAT(kinds_of(*simplify(*function_of(b.build({{"y", y}})))), ElementsAre("tanh"));
}

}  // namespace
}  // namespace milane::transforms

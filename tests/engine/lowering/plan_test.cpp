#include <algorithm>

#include "engine/lowering/lowered.h"
#include "engine/rules/rules.h"
#include "milane/model.h"
#include "transforms/fold.h"

namespace milane::engine {
namespace {

using namespace milane::testing;

class Plans : public LoweringTest {
 protected:
  static Plan plan_for(const Program& program, const char* name, const LowerOptions& options = {}) {
    const Plan plan = lower(*function_of(program), find_chip(name), options);
    EXPECT_TRUE(passes_the_rules(plan, find_chip(name)));
    return plan;
  }

  // "E" for each engine segment, and "C" for each on the CPU.
  static std::string devices_of(const Plan& plan) {
    std::string letters;
    for (const Segment& segment : plan.segments) letters += segment.on_engine ? 'E' : 'C';
    return letters;
  }

  static void expect_agreement(const Program& program, const NamedTensors& inputs,
                               double tolerance = 4e-3) {
    const Model model(program, {.device = "sim:m1", .threads = 1});
    EXPECT_TRUE(agree(model.predict(inputs), run_reference(program, inputs), tolerance));
  }

  Var lookup(Var table, Var indices) {
    return b.op("gather", {{"x", table}, {"indices", indices}});
  }
};

TEST_F(Plans, ALegalProgramKeepsItsOps) {
  const Var h = b.unary("relu", b.linear(input({64, 64}), weight({64, 64}), weight({64})));
  const Program program =
      build({b.op("layer_norm", {{"x", h}, {"axes", {1}}, {"gamma", weight({64})}})});
  EXPECT_EQ(kinds_of(*plan_for(program, "m4").segments.at(0).function),
            kinds_of(*function_of(program)));
}

TEST_F(Plans, TheHostConvertsPorts) {
  const Var mask = b.cast(input({4}, DType::int32), DType::fp32);
  const Var x = input({2, 1, 3, 2, 4}, DType::fp32);
  const Program program =
      build({b.unary("gelu", x + mask), b.reduce("reduce_max", x, {0, 1, 2, 3, 4}, false)});
  const Plan plan = plan_for(program, "m1");
  ASSERT_EQ(devices_of(plan), "E");
  for (const auto& ports : {mil::input_ports(*plan.segments[0].function),
                            mil::output_ports(*plan.segments[0].function)}) {
    for (const Port& port : ports) EXPECT_THAT(port.shape.size(), ::testing::AnyOf(1U, 4U));
  }
  expect_on_engine(program, "m1", 1e-2);
}

TEST_F(Plans, ADozenPortsSortInOrder) {
  std::vector<Var> outputs;
  for (int i = 0; i < 12; ++i) outputs.push_back(input({3}) * static_cast<double>(i + 2));
  expect_on_engine(build(outputs), "m4");
}

TEST_F(Plans, LookupsGatherOnTheCpuAtOneEnd) {
  const Var mask = input({4, 1}) * 2.0;
  const Var ids = input({4}, DType::int32);
  const Var first = b.linear(lookup(weight({10, 8}), ids), weight({8, 8}));
  const Var sum = first * mask + lookup(weight({10, 8}), ids);
  const Program program = build({b.op("reduce_argmax", {{"x", sum}}), sum});
  const Plan plan = plan_for(program, "m1");
  EXPECT_EQ(devices_of(plan), "CEC");
  ASSERT_EQ(plan.placement.cpu_ops.size(), 3U);
  EXPECT_THAT(plan.placement.cpu_ops[0].reason, HasSubstr("op-disputed"));
  expect_agreement(program,
                   {{"x0", halves({4, 1}, {1, 0, 1, 1})}, {"x1", ints({4}, {9, 0, 3, 3})}});
}

TEST_F(Plans, ATinySegmentIsNotWorthADispatch) {
  const Var y = b.unary("tan", b.linear(input({64, 64}), weight({64, 64})));
  const Plan plan = plan_for(build({b.unary("relu", y)}), "m4");
  EXPECT_EQ(devices_of(plan), "EC");
  EXPECT_THAT(plan.placement.cpu_ops.at(1).reason, HasSubstr("too little work"));
}

TEST_F(Plans, ATensorOfUnknownShapeStaysInOneSegment) {
  const Var x = input({2, 3});
  const Var places = b.op("non_zero", {{"x", x}});
  const Var picked =
      b.op("gather_nd", {{"x", b.unary("relu", b.unary("tan", x))}, {"indices", places}});
  const Program program = build({b.reduce("reduce_sum", picked, {0}) * 2.0});
  EXPECT_EQ(devices_of(plan_for(program, "m1")), "CE");
  expect_agreement(program, {{"x0", halves({2, 3}, {0, 1, -2, 0, 3, 0})}});
}

TEST_F(Plans, IndicesAndLargeScalarsKeepTheirPrecision) {
  const Var index = b.cast(b.cast(input({2}, DType::int32), DType::fp32) * 0.5, DType::int32);
  const Var masked = input({2}, DType::fp32) * -3.4e38;
  const Program program = build({index, input({2}, DType::fp32) / 1e6 * 4096.0, b.softmax(masked)});
  const NamedTensors inputs = {{"x0", ints({2}, {6002, 200006})},
                               {"x1", floats({2}, {0, 1})},
                               {"x2", floats({2}, {500, 3e5})}};
  const NamedTensors outputs = Model(program, {.device = "sim:m1"}).predict(inputs);
  EXPECT_EQ(outputs.at("y0"), ints({2}, {3001, 100003}));
  EXPECT_TRUE(is_close(outputs.at("y1"), floats({2}, {2.048, 1228.8}), 0, 2e-3));
  EXPECT_EQ(outputs.at("y2"), floats({2}, {1, 0}));
}

TEST_F(Plans, OutputsThatNoOpComputes) {
  const Var half = input({3});
  const Var whole = input({3}, DType::int32);
  const Var twice = half * 2.0;
  const Program program =
      build({half, whole, weight({2}), twice, twice, b.cast(twice, DType::fp32)});
  plan_for(program, "m5");
  expect_agreement(program, {{"x0", halves({3}, {1, 2, 3})}, {"x1", ints({3}, {100001, 0, -1})}},
                   0);
}

TEST_F(Plans, AReshapeWaitsForTheTensorWhoseShapeItTakes) {
  const Var like = b.unary("relu", input({3, 2}));
  const Var reshaped = b.op("reshape_like", {{"x", input({6}, DType::int32)},
                                             {"ref_tensors", like},
                                             {"begins", 0},
                                             {"ends", 2},
                                             {"end_masks", false}});
  const Program program = build({reshaped + 1});
  expect_agreement(program, normal_inputs(program, 10), 0);
}

TEST_F(Plans, AStateBecomesAnInputAndAnOutput) {
  const Var x = input({2});
  const Var total = b.state("total", DType::fp16, {2});
  const Var idle = b.state("idle", DType::fp16, {2});
  b.write_state(total, b.read_state(total) + x);
  const Program program = build({b.read_state(total) * 2.0 + b.read_state(idle)});
  const Plan plan = plan_for(program, "m1");
  EXPECT_EQ(devices_of(plan), "E");
  EXPECT_EQ(plan.state_tensors.at(1), "idle");
  const Model model(program, {.device = "sim:m1"});
  const State state = model.make_state();
  model.predict({{"x0", halves({2}, {1, 2})}}, state);
  EXPECT_EQ(model.predict({{"x0", halves({2}, {3, 4})}}, state).at("y0"), halves({2}, {8, 12}));
}

TEST_F(Plans, AStateIsWrittenOnOneSideOfACond) {
  const Var x = input({1});
  const Var kept = b.state("kept", DType::fp16, {1});
  mil::Op cond =
      b.draft().make_op("cond", {{"pred", b.reshape(b.binary("greater", x, 0), {})}}, {});
  for (const bool writes : {true, false}) {
    cond.blocks.push_back(b.draft().block([&] {
      if (writes) b.write_state(kept, x);
      return std::vector{x * 2.0};
    }));
  }
  const Var twice = b.draft().append(std::move(cond))[0];
  const Model model(build({twice + b.read_state(kept)}), {.device = "sim:m1"});
  const State state = model.make_state();
  EXPECT_EQ(model.predict({{"x0", halves({1}, {5})}}, state).at("y0").at(0), 15);
  EXPECT_EQ(model.predict({{"x0", halves({1}, {-1})}}, state).at("y0").at(0), 3);
}

TEST_F(Plans, ALongAxisIsTiledAndJoinedOnTheHost) {
  const Var logits = b.linear(input({1, 4}), weight({40000, 4}), weight({40000}));
  const Program program = build({b.unary("relu", logits), b.reduce("reduce_max", logits, {1})});
  EXPECT_EQ(devices_of(plan_for(program, "m1")), "EC");
  EXPECT_EQ(devices_of(plan_for(program, "m4")), "E");
  expect_agreement(program, normal_inputs(program));
}

TEST_F(Plans, QuantizedWeightsStayCompressedThroughTiling) {
  const Program program = build({b.linear(input({1, 32}), weight({16400, 32}))});
  const NamedTensors inputs = normal_inputs(program);
  for (const auto quantization : {transforms::Quantization::int8, transforms::Quantization::int4}) {
    for (const char* chip : {"m1", "m5"}) {
      const Plan plan = plan_for(program, chip, {.quantization = quantization});
      double bytes = 0;
      for (const auto& value : plan.segments.at(0).function->values) {
        if (value->constant) bytes += static_cast<double>(value->data()->bytes().size());
      }
      EXPECT_LT(bytes, 0.6 * 2 * 16400 * 32);
      const bool is_int8 = quantization == transforms::Quantization::int8;
      EXPECT_TRUE(agree(run_reference(plan, inputs), run_reference(program, inputs),
                        is_int8 ? 0.01 : 0.12));
    }
  }
}

TEST_F(Plans, LargeWeightsAreSplitWithoutTheirData) {
  Var x = input({1, 8192}, DType::fp32);
  for (int layer = 0; layer < 24; ++layer) {
    x = b.unary("relu",
                b.linear(x, transforms::absent_constant(b, "w", {DType::fp32, {8192, 8192}})));
  }
  // 24 layers of 134 MB in fp16, at 1.5 GB a program.
  EXPECT_EQ(devices_of(plan_for(build({x}), "m4")), "EEE");
}

TEST_F(Plans, AChainOfProjectionsBecomesConvolutions) {
  Var x = input({2, 256, 16}, DType::fp32);
  for (int layer = 0; layer < 8; ++layer) {
    x = b.unary("relu", b.linear(x, weight({16, 16})) + b.cast(weight({16}), DType::fp32));
  }
  const Program program = build({x});
  const Plan plan = plan_for(program, "m4");
  const NamedTensors inputs = normal_inputs(program);
  EXPECT_TRUE(agree(run_reference(plan, inputs), run_reference(program, inputs), 2e-3));
  const std::vector<std::string> kinds = kinds_of(*plan.segments.at(0).function);
  EXPECT_EQ(std::ranges::count(kinds, "conv"), 8);
  EXPECT_EQ(std::ranges::count(kinds, "transpose"), 2);
}

}  // namespace
}  // namespace milane::engine

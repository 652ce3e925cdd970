#include "devices/suite/suite.h"

namespace milane::testing {
namespace {

TEST_P(DeviceSuite, ComputesAtOddWidthsAndEveryRank) {
  for (const Shape& shape : {Shape{7}, {3, 33}, {2, 3, 5}, {1, 5, 2, 31}, {2, 3, 2, 3, 9}}) {
    const Model model = load(affine_program(shape, 2, 1));
    EXPECT_EQ(model.device(), GetParam());
    EXPECT_EQ(model.placement().engine_share, is_engine() ? 1 : 0);
    EXPECT_EQ(model.predict({{"x", counting(shape)}}).at("y"), counting(shape, 2, 1));
  }
}

TEST_P(DeviceSuite, KeepsADozenPortsApart) {
  Builder b;
  NamedVars outputs;
  NamedTensors inputs;
  for (int i = 12; i > 0; --i) {
    const std::string number = std::to_string(i);
    outputs.emplace_back("y" + number, b.input("x" + number, DType::fp16, {1, i, 1, 5 * i}) + i);
    inputs["x" + number] = counting({1, i, 1, 5 * i});
  }
  const NamedTensors results = load(b.build(outputs)).predict(inputs);
  for (int i = 1; i <= 12; ++i)
    EXPECT_EQ(results.at("y" + std::to_string(i)), counting({1, i, 1, 5 * i}, 1, i));
}

TEST_P(DeviceSuite, ConvertsInputsAsCoreMlDoes) {
  const Model model = load(affine_program({1}, 2, 1));
  EXPECT_EQ(model.predict({{"x", Tensor::scalar(DType::fp64, 3)}}).at("y"), halves({1}, {7}));
  EXPECT_EQ(model.predict({{"x", Tensor::full(DType::int64, {1}, 4)}}).at("y"), halves({1}, {9}));
}

TEST_P(DeviceSuite, NamesWhatABadInputShouldBe) {
  const Model model = load(affine_program({2, 3}, 2, 1));
  EXPECT_THAT(error_of([&] { model.predict({}); }), HasSubstr("x: fp16 [2, 3]"));
  EXPECT_THAT(error_of([&] { model.predict({{"z", counting({2, 3})}}); }),
              HasSubstr("no input 'z'"));
  EXPECT_THAT(error_of([&] { model.predict({{"x", counting({3, 2})}}); }),
              HasSubstr("shape [2, 3], not [3, 2]"));
}

TEST_P(DeviceSuite, CompilesOnceForEachFlexibleShape) {
  const Model model = load(affine_program({kUnknown, 4}, 2, 1));
  for (const std::int64_t rows : {1, 5, 1, 5}) {
    EXPECT_EQ(model.predict({{"x", counting({rows, 4})}}).at("y"), counting({rows, 4}, 2, 1));
  }
  EXPECT_EQ(model.counters().compiles, is_engine() ? 2 : 0);
}

TEST_P(DeviceSuite, GivesAnOutputWhoseShapeDependsOnTheData) {
  Builder b;
  const Program program = b.build({{"y", b.unary("non_zero", b.input("x", DType::fp16, {4}) - 1)}});
  const Model model = load(program);
  EXPECT_EQ(model.predict({{"x", halves({4}, {1, 3, 1, 0})}}).at("y"), ints({2, 1}, {1, 3}));
  EXPECT_EQ(model.predict({{"x", halves({4}, {1, 1, 2, 1})}}).at("y"), ints({1, 1}, {2}));
  EXPECT_THAT(error_of([&] { model.make_buffer("y"); }), HasSubstr("depends on the data"));
  if (!is_engine()) return;
  EXPECT_THAT(error_of([&] { Model(program, {.device = GetParam(), .strict = true}); }),
              HasSubstr("non_zero"));
}

TEST_P(DeviceSuite, CarriesEachStateOverByItself) {
  const Shape shape{1, 3, 1, 5};
  const Model model = load(accumulator_program(shape));
  const State first = model.make_state();
  const State second = model.make_state();
  second.write("total", counting(shape, 0, 10));
  for (int step = 1; step <= 3; ++step) {
    EXPECT_EQ(model.predict({{"x", counting(shape)}}, first).at("y"), counting(shape, 2 * step));
    EXPECT_EQ(model.predict({{"x", counting(shape)}}, second).at("y"),
              counting(shape, 2 * step, 20));
    EXPECT_EQ(first.read("total"), counting(shape, step));
  }
  EXPECT_THAT(error_of([&] { model.predict({{"x", counting(shape)}}); }), HasSubstr("make_state"));
}

TEST_P(DeviceSuite, TakesAStateThatAnotherDeviceMade) {
  const Program program = accumulator_program({2, 5});
  const Model here = load(program);
  const Model there(program, {.device = is_engine() ? "cpu" : "sim:m2"});
  const State state = there.make_state();
  for (const Model* model : {&here, &there, &here, &here})
    model->predict({{"x", counting({2, 5})}}, state);
  EXPECT_EQ(state.read("total"), counting({2, 5}, 4));
}

}  // namespace
}  // namespace milane::testing

#include <atomic>
#include <future>
#include <thread>

#include "devices/suite/suite.h"

namespace milane::testing {
namespace {

const Shape kOddShape{1, 3, 2, 5};

TEST_P(DeviceSuite, ChainsProgramsWithNoCopy) {
  const Model first = load(affine_program(kOddShape, 2, 1));
  const Model second = load(affine_program(kOddShape, 3, 2));
  const Binding head = first.bind();
  const Binding tail = second.bind({{"x", head.buffer("y")}});
  head.buffer("x").write(counting(kOddShape));
  head.run();
  tail.run();
  EXPECT_EQ(tail.buffer("y").read(), counting(kOddShape, 6, 5));
  EXPECT_EQ(first.counters().copies + second.counters().copies, 0);
  EXPECT_EQ(second.counters().dispatches, is_engine() ? 1 : 0);
}

TEST_P(DeviceSuite, CountsTheCopyForABufferThatDoesNotFit) {
  const Model model = load(affine_program(kOddShape, 2, 1));
  const Buffer misfit = Buffer::allocate(Layout::padded_rows(DType::fp64, kOddShape, 48));
  misfit.write(counting(kOddShape));
  const Binding binding = model.bind({{"x", misfit}});
  binding.run();
  EXPECT_EQ(binding.buffer("y").read(), counting(kOddShape, 2, 1));
  EXPECT_EQ(model.counters().copies, 1);
}

TEST_P(DeviceSuite, KeepsAStateThatTwoModelsShareOnTheDevice) {
  const Model first = load(accumulator_program(kOddShape));
  const Model second = load(accumulator_program(kOddShape));
  const State state = first.make_state();
  const Binding one = first.bind({}, {}, state);
  const Binding other = second.bind({{"x", one.buffer("x")}}, {}, state);
  one.buffer("x").write(counting(kOddShape));
  for (const Binding* binding : {&one, &other, &other, &one, &one}) binding->run();
  EXPECT_EQ(state.read("total"), counting(kOddShape, 5));
  EXPECT_EQ(first.counters().copies + second.counters().copies, 0);
}

TEST_P(DeviceSuite, RefusesABufferThatIsMisshapenOrBothReadAndWritten) {
  const Model model = load(affine_program(kOddShape, 2, 1));
  const Buffer buffer = model.make_buffer("x");
  EXPECT_THAT(error_of([&] { model.bind({{"x", buffer}}, {{"y", buffer}}); }),
              HasSubstr("also bound"));
  EXPECT_THAT(error_of([&] {
                model.bind({}, {{"y", Buffer::allocate(Layout::packed(DType::fp16, {30}))}});
              }),
              HasSubstr("[1, 3, 2, 5]"));
}

TEST_P(DeviceSuite, LetsABindingAndItsBuffersOutliveTheModel) {
  Buffer output;
  {
    const Binding binding = load(affine_program(kOddShape, 2, 1)).bind();
    binding.submit().get();
    output = binding.buffer("y");
  }
  EXPECT_EQ(output.read(), counting(kOddShape, 0, 1));
}

TEST_P(DeviceSuite, LosesNoRequestFromSeveralThreads) {
  constexpr int kEach = 100;
  std::atomic<int> succeeded = 0;
  State state;
  {
    const Model model = load(accumulator_program({1, 4}));
    state = model.make_state();
    const Binding binding = model.bind({}, {}, state);
    binding.buffer("x").write(counting({1, 4}, 0, 1));
    std::vector<std::thread> threads(4);
    for (std::thread& thread : threads) {
      thread = std::thread([&] {
        for (int i = 0; i < kEach; ++i) {
          binding.submit([&](const std::exception_ptr& failure) { succeeded += failure ? 0 : 1; });
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
  EXPECT_EQ(succeeded, 4 * kEach);
  EXPECT_EQ(state.read("total"), counting({1, 4}, 0, 4 * kEach));
}

TEST_P(DeviceSuite, DeliversAQueuedFailureAndGoesOn) {
  const Model model = load(affine_program({4}, 2, 1));
  std::future<NamedTensors> bad = model.submit({});
  std::future<NamedTensors> good = model.submit({{"x", counting({4})}});
  EXPECT_EQ(good.get().at("y"), counting({4}, 2, 1));
  EXPECT_THAT(error_of([&] { bad.get(); }), HasSubstr("missing"));
}

}  // namespace
}  // namespace milane::testing

#include <atomic>
#include <thread>

#include "fixture.h"

namespace milane::testing {
namespace {

void expect_shift(const Binding& binding, int shift) {
  binding.buffer("x").write(filled(1));
  binding.run();
  EXPECT_EQ(binding.buffer("y").read(), filled(1 + shift));
}

TEST_P(EachDriver, Runs500ProgramsInOneProcess) {
  if (!is_in_own_process()) return;
  {
    std::vector<Binding> bindings;
    for (int shift = 1; shift <= 500; ++shift)
      bindings.push_back(load(shift_program(shift)).bind());
    for (int shift = 1; shift <= 500; ++shift) expect_shift(bindings[shift - 1], shift);
    if (!engine_.has_stand_ins()) return;
    EXPECT_LE(stand_in_count("programs"), 100);
    EXPECT_LE(stand_in_count("compiles"), 101) << "the rest are a child's; e5rt adds its warm-up";
  }
  expect_nothing_left();
}

TEST_P(EachStandInDriver, TakesMoreBindingsOfOneProgramThanThereAreSlots) {
  const Model model = load(shift_program(7));
  std::vector<Binding> bindings;
  for (int i = 0; i < 150; ++i) bindings.push_back(model.bind());
  for (const Binding& binding : bindings) expect_shift(binding, 7);
}

TEST_P(EachStandInDriver, SharesFewerSlotsThanExpectedAmongThreads) {
  if (!is_in_own_process()) return;
  const Fault fault("programs=15");
  load(shift_program(1));
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    // All four load the same programs, and so share their staging folders.
    thread = std::thread([] {
      std::vector<Binding> bindings;
      for (int shift = 1; shift <= 20; ++shift)
        bindings.push_back(load(shift_program(shift)).bind());
      for (int shift = 1; shift <= 20; ++shift) expect_shift(bindings[shift - 1], shift);
    });
  }
  for (std::thread& thread : threads) thread.join();
  expect_nothing_left();
}

TEST_F(StandIn, WorksWithNoHelperUntilTheCompilesRunOut) {
  if (!is_in_own_process()) return;
  const ScopedVariable no_helper("MILANE_HELPER", "none");
  int loaded = 0;
  const std::string error = error_of([&] {
    for (; loaded < 200; ++loaded)
      Model(shift_program(1 + loaded), {.device = "ane", .cache = false});
  });
  EXPECT_EQ(loaded, 118) << "of 119, after the known-answer test";
  EXPECT_THAT(error, HasSubstr("set MILANE_HELPER"));
  expect_nothing_left();
}

TEST_P(EachDriver, LosesNoneOf10000RequestsFromFourThreads) {
  constexpr int kEach = 2500;
  std::vector<int> answered(4);
  std::atomic<int> wrong = 0;
  {
    const Model model = load(shift_program(7));
    std::vector<std::thread> threads;
    for (int& count : answered) {
      threads.emplace_back([&model, &wrong, &count] {
        for (int i = 0; i < kEach; ++i) {
          model.submit({{"x", filled(i % 2000)}}, {},
                       [&, i](const NamedTensors& outputs, const std::exception_ptr& failure) {
                         const bool is_in_order = count++ == i;
                         if (failure || !is_in_order || !(outputs.at("y") == filled(i % 2000 + 7)))
                           ++wrong;
                       });
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
  EXPECT_THAT(answered, ElementsAre(kEach, kEach, kEach, kEach));
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace milane::testing

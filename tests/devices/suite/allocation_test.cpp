#include "devices/suite/suite.h"
#include "support/allocations.h"

namespace milane::testing {
namespace {

TEST(BoundPath, AllocatesNothingOfOursOnAnyDriver) {
  const EngineScope engine;
  if (!engine.has_stand_ins()) GTEST_SKIP() << "the stand-in frameworks were not built";
  for (const char* device : {"ane:in-memory", "ane:client", "ane:e5rt"}) {
    const Binding binding = Model(accumulator_program({1, 3, 2, 5}), {.device = device}).bind();
    // The emulator behind the stand-ins does allocate.
    const ScopedVariable idle("MILANE_STANDIN_FAULT", "evaluate=skip");
    binding.run();
    const long evaluations = stand_in_count("evaluations");
    const std::int64_t before = allocation_count;
    for (int i = 0; i < 100; ++i) binding.run();
    EXPECT_EQ(allocation_count, before) << device;
    EXPECT_GT(before, 0);
    EXPECT_EQ(stand_in_count("evaluations"), evaluations + 100);
  }
}

}  // namespace
}  // namespace milane::testing

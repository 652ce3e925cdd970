#include "base/thread_pool.h"

#include <atomic>
#include <thread>

#include "base/fail.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

TEST(Pool, RunsEachTaskOnceWhoeverCalls) {
  ThreadPool pool(3);
  const auto call_often = [&] {
    for (int round = 0; round < 200; ++round) {
      std::vector<int> visits(round % 17);
      pool.run(std::ssize(visits),
               [&](std::int64_t i, int worker) { visits[i] += worker < 3 ? 1 : 9; });
      ASSERT_THAT(visits, ::testing::Each(1));
    }
  };
  std::thread other(call_often);
  call_often();
  other.join();
}

TEST(Pool, NestsAndPassesErrorsOn) {
  ThreadPool pool(2);
  std::atomic<std::int64_t> total = 0;
  pool.run(4, [&](std::int64_t, int) {
    pool.run_ranges(10, 3, [&](std::int64_t begin, std::int64_t end) { total += end - begin; });
  });
  EXPECT_EQ(total, 40);
  const auto fail_at_five = [](std::int64_t i, int) {
    if (i == 5) fail("five");
  };
  EXPECT_EQ(error_of([&] { pool.run(100, fail_at_five); }), "five");
}

}  // namespace
}  // namespace milane::testing

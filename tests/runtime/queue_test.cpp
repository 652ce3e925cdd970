#include "runtime/queue.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "support/expect.h"

namespace milane::testing {
namespace {

using runtime::Queue;

TEST(Queues, KeepEachThreadsOrderAndNeverPassTheirDepth) {
  constexpr int kEach = 2500;
  std::vector<std::vector<int>> done(4);
  std::atomic<std::int64_t> accepted = 0;
  std::int64_t finished = 0;
  std::int64_t deepest = 0;
  {
    Queue queue;
    std::vector<std::thread> threads;
    for (std::vector<int>& own : done) {
      threads.emplace_back([&] {
        for (int i = 0; i < kEach; ++i) {
          queue.submit([&, i] {
            own.push_back(i);
            deepest = std::max(deepest, accepted - finished++);
          });
          ++accepted;
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
  EXPECT_LE(deepest, 127);
  for (const std::vector<int>& own : done) {
    EXPECT_EQ(own.size(), kEach);
    EXPECT_TRUE(std::ranges::is_sorted(own));
  }
}

TEST(Queues, TakeTheirFullDepthWithoutWaitingAndLetARequestSubmit) {
  std::promise<void> gate;
  int count = 0;
  std::promise<void> last;
  Queue queue;
  queue.submit([&] {
    gate.get_future().wait();
    queue.submit([&] { last.set_value(); });
    throw std::runtime_error("must not stop the queue");
  });
  for (int i = 1; i < 127; ++i) queue.submit([&] { ++count; });
  gate.set_value();
  last.get_future().wait();
  EXPECT_EQ(count, 126);
}

TEST(Queues, RefuseARequestAndStillEndAfterAFork) {
  auto queue = std::make_unique<Queue>();
  std::promise<void> started;
  queue->submit([&] { started.set_value(); });
  started.get_future().wait();
  const pid_t child = fork();
  if (child == 0) {
    const std::string error = error_of([&] { queue->submit([] {}); });
    queue.reset();
    _exit(error.find("fork()") == std::string::npos ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  queue.reset();
}

}  // namespace
}  // namespace milane::testing

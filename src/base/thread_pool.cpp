#include "base/thread_pool.h"

#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fail.h"
#include "base/numbers.h"

namespace milane {
namespace {

constexpr int kMostThreads = 1024;

int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

// Waits a little for `ready`, since the next op of a model usually follows within microseconds.
// Yielding, not spinning, leaves the core to anyone else who wants it.
template <typename Ready>
bool wait_briefly(const Ready& ready) {
  constexpr int kPolls = 2000;
  constexpr int kYields = 200;
  for (int i = 0; i < kPolls + kYields; ++i) {
    if (ready()) return true;
    if (i >= kPolls) std::this_thread::yield();
  }
  return false;
}

}  // namespace

class ThreadPool::Workers {
 public:
  explicit Workers(int count) {
    threads_.reserve(count);
    try {
      for (int i = 1; i <= count; ++i) threads_.emplace_back([this, i] { serve(i); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // Those that did start do all the work.
    }
  }

  ~Workers() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  bool try_run(std::int64_t count, Task task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    Job job{task, count};
    job_ = &job;
    ++generation_;
    if (sleepers_ > 0) {
      const std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
    work(job, 0);
    // A worker that comes late finds no job, so the caller never waits for one to wake.
    job_ = nullptr;
    while (!wait_briefly([this] { return inside_ == 0; })) {
    }
    busy_.store(false, std::memory_order_release);
    if (job.error) std::rethrow_exception(job.error);
    return true;
  }

 private:
  struct Job {
    Task task;
    std::int64_t count;
    std::atomic<std::int64_t> next{0};
    std::atomic<bool> failed{false};
    std::exception_ptr error;
  };

  static void work(Job& job, int worker) {
    try {
      for (std::int64_t i = job.next++; i < job.count; i = job.next++) job.task(i, worker);
    } catch (...) {
      job.next = job.count;
      if (!job.failed.exchange(true)) job.error = std::current_exception();
    }
  }

  void serve(int worker) {
    std::uint64_t seen = 0;
    const auto has_news = [&] { return generation_ != seen || stopping_; };
    while (!stopping_) {
      if (!wait_briefly(has_news)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, has_news);
        --sleepers_;
      }
      seen = generation_;
      ++inside_;
      if (Job* job = job_) work(*job, worker);
      --inside_;
    }
  }

  std::atomic<bool> busy_{false};
  std::atomic<bool> stopping_{false};
  std::atomic<Job*> job_{nullptr};
  std::atomic<std::uint64_t> generation_{0};
  std::atomic<int> inside_{0};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> threads_;
};

ThreadPool& ThreadPool::shared(int threads) {
  // Never destroyed: a model may still be running while the process exits.
  static auto& mutex = *new std::mutex;
  static auto& pools = *new std::map<int, ThreadPool>;
  static const int cores = usable_cores();
  const int size = threads == 0 ? cores : threads;
  const std::lock_guard lock(mutex);
  return pools.try_emplace(size, size).first->second;
}

ThreadPool::ThreadPool(int threads) : size_(threads) {
  if (threads < 1 || threads > kMostThreads) {
    fail("the number of threads must be from 1 to {}, not {}", kMostThreads, threads);
  }
  if (threads > 1) workers_ = std::make_unique<Workers>(threads - 1);
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(std::int64_t count, Task task) {
  if (count > 1 && workers_ && workers_->try_run(count, task)) return;
  for (std::int64_t i = 0; i < count; ++i) task(i, 0);
}

void ThreadPool::run_ranges(std::int64_t count, std::int64_t grain,
                            FunctionRef<void(std::int64_t, std::int64_t)> task) {
  const std::int64_t step = std::max<std::int64_t>(grain, 1);
  run(ceil_div(count, step),
      [&](std::int64_t i, int) { task(i * step, std::min(count, (i + 1) * step)); });
}

}  // namespace milane

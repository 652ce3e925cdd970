#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace milane {

/// Runs the tasks of one loop on several threads, the caller's among them.
class ThreadPool {
 public:
  using Task = FunctionRef<void(std::int64_t index, int worker)>;

  /// The process's pool of that size, so that models do not fight over cores. 0 is one a core.
  static ThreadPool& shared(int threads = 0);

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `task` for each index below `count`, and rethrows the first exception. `worker` is
  /// below `size()`, and no two tasks of this call have the same one at once. Allocates nothing.
  /// While the pool is busy, as in a nested call, the caller does all the work.
  void run(std::int64_t count, Task task);

  /// Splits [0, count) into ranges of `grain`, which therefore do not depend on the pool's size.
  void run_ranges(std::int64_t count, std::int64_t grain,
                  FunctionRef<void(std::int64_t begin, std::int64_t end)> task);

 private:
  class Workers;
  int size_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace milane

#pragma once

#include <cstddef>
#include <future>
#include <span>
#include <vector>

#include "milane/tensor.h"
#include "runtime/queue.h"

namespace milane::training {

/// The processes that `mpirun` started together, or this one alone. MPI is loaded only in the
/// first case. Every rank makes the same calls in the same order.
class Ranks {
 public:
  Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  /// If an exception is on its way, the process will leave without MPI's farewell, which has the
  /// launcher end the others and not wait.
  ~Ranks();

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Starts to replace an fp32 tensor by its sum over the ranks, on a thread of its own.
  void start_sum(Tensor tensor);
  /// Waits for those sums, and then makes this one.
  double sum(double value);
  /// Gives every rank the bytes of `root`.
  void broadcast(std::span<std::byte> bytes, int root = 0) const;
  template <typename Plain>
  Plain from_first(Plain value) const {
    broadcast(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

 private:
  int rank_ = 0;
  int size_ = 1;
  std::vector<std::future<void>> pending_;
  runtime::Queue queue_;
};

}  // namespace milane::training

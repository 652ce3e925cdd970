#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <thread>

namespace milane::runtime {

/// Runs requests one at a time, in the order in which they came, on a thread of its own.
class Queue {
 public:
  /// The depth of the engine's own queue.
  static constexpr std::size_t kDepth = 127;

  Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  /// Waits for every pending request, unless it is one of them that ends the queue's life.
  ~Queue();

  /// Waits while `kDepth` requests are pending. A request may itself submit, and never waits.
  /// An exception that leaves a request is dropped: there is nobody to give it to.
  void submit(std::function<void()> request);

 private:
  struct Backlog;
  std::shared_ptr<Backlog> backlog_;  // The thread shares it, as it may outlive the queue.
  std::thread thread_;                // Started by the first request.
};

}  // namespace milane::runtime

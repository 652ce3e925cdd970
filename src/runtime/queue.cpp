#include "runtime/queue.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "base/fail.h"

namespace milane::runtime {

struct Queue::Backlog {
  std::mutex mutex;
  std::condition_variable has_work;
  std::condition_variable has_room;
  std::deque<std::function<void()>> requests;  // The one that is running keeps its place.
  bool closed = false;
  std::atomic<pid_t> process = 0;  // The one that has the thread, once it is started.

  bool was_forked() const { return process != 0 && process != getpid(); }

  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      has_work.wait(lock, [this] { return closed || !requests.empty(); });
      if (requests.empty()) return;
      std::function<void()> request = std::exchange(requests.front(), nullptr);
      lock.unlock();
      try {
        request();
      } catch (...) {  // NOLINT(bugprone-empty-catch)
      }
      request = nullptr;  // Unlocked, since what it holds may be the queue's last owner.
      lock.lock();
      requests.pop_front();
      has_room.notify_one();
    }
  }
};

Queue::Queue() : backlog_(std::make_shared<Backlog>()) {}

Queue::~Queue() {
  if (!thread_.joinable()) return;
  if (backlog_->was_forked()) {
    // The thread is the parent's, so it can be neither joined nor detached.
    std::construct_at(&thread_);
    return;
  }
  {
    const std::lock_guard lock(backlog_->mutex);
    backlog_->closed = true;
  }
  backlog_->has_work.notify_one();
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

void Queue::submit(std::function<void()> request) {
  if (backlog_->was_forked()) {
    fail(
        "this model's queue was started before fork(), which did not copy its thread; load the "
        "model again in this process");
  }
  std::unique_lock lock(backlog_->mutex);
  if (!thread_.joinable()) {
    thread_ = std::thread([backlog = backlog_] { backlog->serve(); });
    backlog_->process = getpid();
  }
  if (thread_.get_id() != std::this_thread::get_id()) {
    backlog_->has_room.wait(lock, [this] { return backlog_->requests.size() < kDepth; });
  }
  backlog_->requests.push_back(std::move(request));
  backlog_->has_work.notify_one();
}

}  // namespace milane::runtime

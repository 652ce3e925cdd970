#pragma once

// The library takes locks and joins threads that may be waiting for the GIL. So it is never entered
// with the GIL, and what it drops never takes the GIL.

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <utility>

#include "base/interrupt.h"

namespace milane::python {

namespace nb = nanobind;

/// Releases the GIL while it lives. On the main thread, signal handlers still run, and what they
/// raise stops the work.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  InterruptScope interrupts_;
  PyThreadState* state_;
};

template <typename Work>
auto without_gil(const Work& work) {
  const WithoutGil released;
  return work();
}

/// For a bound function whose arguments and result are all C++ values.
using ReleasesGil = nb::call_guard<WithoutGil>;

/// Calls `release` now if this thread has the GIL, and otherwise when a `WithoutGil` next ends.
void release_with_gil(std::function<void()> release);

/// A reference that any thread may copy and drop.
std::shared_ptr<nb::object> share(nb::handle object);

/// Calls `work` from inside the library, with the GIL.
template <typename Work>
auto with_gil(const Work& work) {
  const nb::gil_scoped_acquire gil;
  if (!gil) throw std::runtime_error("Python is exiting");
  return work();
}

void drop_without_gil(std::shared_ptr<void> object);

/// What Python holds of a `T` whose destructor may wait.
template <typename T>
class Held {
 public:
  explicit Held(T value) : value_(std::make_shared<T>(std::move(value))) {}
  Held(Held&&) noexcept = default;
  ~Held() {
    if (value_) drop_without_gil(std::move(value_));
  }
  T* operator->() const { return value_.get(); }

 private:
  std::shared_ptr<T> value_;
};

/// A queued request's way back to Python. The interpreter's exit waits until none is left.
class Request {
 public:
  /// Throws once the exit has begun.
  explicit Request(nb::handle done);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  /// From any thread: calls `done(result(), None)`, or `done(None, error)` for a failure.
  void finish(const std::exception_ptr& failure, const std::function<nb::object()>& result);

 private:
  std::shared_ptr<nb::object> done_;
};

/// Notes the main thread, and makes the exit wait for the requests.
void watch_interpreter();

}  // namespace milane::python

#include "python/gil.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fail.h"

namespace milane::python {
namespace {

using namespace std::chrono_literals;

// Taking the GIL from a busy thread costs 5 ms, so a tenth of the time is lost at worst.
constexpr auto kPollInterval = 50ms;

unsigned long main_thread = 0;
std::chrono::steady_clock::time_point next_poll;
// A signal handler runs in the midst of the library's work, while a model's lock is held.
thread_local bool is_in_handler = false;

std::atomic<int> open_requests = 0;
bool is_exiting = false;

struct Postponed {
  std::mutex mutex;
  std::vector<std::function<void()>> releases;
  std::atomic<bool> is_empty = true;
};

Postponed& postponed() {
  static auto& instance = *new Postponed;  // Never destroyed: a queue's thread may outlast `main`.
  return instance;
}

void postpone(std::function<void()> release) {
  const std::lock_guard lock(postponed().mutex);
  postponed().releases.push_back(std::move(release));
  postponed().is_empty = false;
}

void release_postponed() {
  if (postponed().is_empty || is_in_handler) return;
  std::vector<std::function<void()>> releases;
  {
    const std::lock_guard lock(postponed().mutex);
    releases.swap(postponed().releases);
    postponed().is_empty = true;
  }
  for (const auto& release : releases) release();
}

void run_signal_handlers() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_poll) return;
  next_poll = now + kPollInterval;
  with_gil([] {
    const bool outer = std::exchange(is_in_handler, true);
    const int status = PyErr_CheckSignals();
    is_in_handler = outer;
    if (status != 0) throw nb::python_error();
  });
}

void wait_for_requests() {
  is_exiting = true;
  const WithoutGil released;
  while (open_requests > 0) std::this_thread::sleep_for(1ms);
}

void forget_other_threads() {
  open_requests = 0;
  main_thread = PyThread_get_thread_ident();
}

// As Python would raise it, with the module's own translation of an `Error`.
nb::object exception_of(const std::exception_ptr& failure) {
  try {
    nb::cpp_function([&failure] { std::rethrow_exception(failure); })();
  } catch (const nb::python_error& error) {
    return nb::borrow(error.value());
  }
  return nb::none();
}

}  // namespace

WithoutGil::WithoutGil()
    : interrupts_(PyThread_get_thread_ident() == main_thread ? run_signal_handlers : nullptr),
      state_(PyEval_SaveThread()) {}

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Before 3.14, an exiting Python unwinds a daemon thread here, which would abort the process.
    while (true) std::this_thread::sleep_for(1h);
  }
  release_postponed();
}

void release_with_gil(std::function<void()> release) {
  if (nb::is_alive() && PyGILState_Check() != 0) {
    release();
  } else {
    postpone(std::move(release));
  }
}

std::shared_ptr<nb::object> share(nb::handle object) {
  return {new nb::object(nb::borrow(object)),
          [](nb::object* held) { release_with_gil([held] { delete held; }); }};
}

void drop_without_gil(std::shared_ptr<void> object) {
  if (is_in_handler) {
    postpone([object = std::move(object)]() mutable { drop_without_gil(std::move(object)); });
    return;
  }
  const WithoutGil released;
  object.reset();
}

Request::Request(nb::handle done) : done_(share(done)) {
  if (is_exiting) fail("no request can be queued while Python exits");
  ++open_requests;
}

Request::~Request() {
  done_.reset();
  --open_requests;
}

void Request::finish(const std::exception_ptr& failure, const std::function<nb::object()>& result) {
  with_gil([&] {
    const std::shared_ptr<nb::object> done = std::move(done_);
    nb::object value = nb::none();
    nb::object error = failure ? exception_of(failure) : nb::none();
    try {
      if (!failure) value = result();
    } catch (...) {
      error = exception_of(std::current_exception());
    }
    try {
      (*done)(value, error);
    } catch (nb::python_error& raised) {
      raised.discard_as_unraisable(*done);
    }
  });
}

void watch_interpreter() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
  pthread_atfork(nullptr, nullptr, forget_other_threads);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(wait_for_requests));
}

}  // namespace milane::python

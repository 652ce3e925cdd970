#pragma once

namespace milane {

/// While it lives, `poll_interrupt` on this thread calls `poll`, which throws to stop the work.
/// This is how Ctrl-C in Python reaches a long compile or evaluation.
class InterruptScope {
 public:
  using Poll = void (*)();

  explicit InterruptScope(Poll poll);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  Poll outer_;
};

/// Call between the steps of long work, where an exception is safe. Costs a nanosecond or two.
void poll_interrupt();

}  // namespace milane

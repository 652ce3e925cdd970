#include "base/interrupt.h"

#include <utility>

namespace milane {
namespace {

thread_local InterruptScope::Poll current_poll = nullptr;

}  // namespace

InterruptScope::InterruptScope(Poll poll) : outer_(std::exchange(current_poll, poll)) {}

InterruptScope::~InterruptScope() { current_poll = outer_; }

void poll_interrupt() {
  if (current_poll != nullptr) current_poll();
}

}  // namespace milane

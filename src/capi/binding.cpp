#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "capi/boundary.h"
#include "runtime/ports.h"

using namespace milane;
using namespace milane::capi;

namespace milane::capi {

/// The requests of one handle that have not ended. They share it, as they may outlive the handle.
class Outstanding {
 public:
  void begin() {
    const std::lock_guard lock(mutex_);
    ++count_;
  }

  void end(const std::exception_ptr& failure) {
    const std::lock_guard lock(mutex_);
    if (!first_failure_) first_failure_ = failure;
    if (--count_ == 0) none_left_.notify_all();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    none_left_.wait(lock, [this] { return count_ == 0; });
    if (first_failure_) std::rethrow_exception(std::exchange(first_failure_, nullptr));
  }

 private:
  std::mutex mutex_;
  std::condition_variable none_left_;
  std::size_t count_ = 0;
  std::exception_ptr first_failure_;
};

}  // namespace milane::capi

struct milane_binding {
  Binding binding;
  std::shared_ptr<Outstanding> outstanding = std::make_shared<Outstanding>();
};

milane_status milane_model_bind(const milane_model* model, const milane_named_buffer* buffers,
                                size_t count, const milane_state* state, milane_binding** binding) {
  return make_handle(binding, [&] {
    const Model& loaded = required(model, "model").model;
    NamedBuffers inputs;
    NamedBuffers outputs;
    for (std::size_t i = 0; i < count; ++i) {
      const milane_named_buffer& named = (&required(buffers, "buffers"))[i];
      const std::string port = required_text(named.port, "buffers.port");
      const bool is_output =
          runtime::find_port(loaded.outputs(), port) && !runtime::find_port(loaded.inputs(), port);
      (is_output ? outputs : inputs)[port] = required(named.buffer, "buffers.buffer").buffer;
    }
    return loaded.bind(inputs, outputs, state != nullptr ? state->state : State());
  });
}

milane_status milane_binding_buffer(const milane_binding* binding, const char* port,
                                    milane_buffer** buffer) {
  return make_handle(buffer, [&] {
    return required(binding, "binding").binding.buffer(required_text(port, "port"));
  });
}

milane_status milane_binding_run(milane_binding* binding) {
  return guarded([&] { required(binding, "binding").binding.run(); });
}

milane_status milane_binding_submit(milane_binding* binding, milane_completion done,
                                    void* context) {
  return guarded([&] {
    const std::shared_ptr<Outstanding> outstanding = required(binding, "binding").outstanding;
    outstanding->begin();
    try {
      binding->binding.submit([outstanding, done, context](const std::exception_ptr& failure) {
        const milane_status status =
            failure ? guarded([&] { std::rethrow_exception(failure); }) : MILANE_OK;
        const std::string error = failure ? milane_last_error() : "";
        if (done != nullptr) done(context, status, error.c_str());
        outstanding->end(failure);
      });
    } catch (...) {
      outstanding->end(nullptr);
      throw;
    }
  });
}

milane_status milane_binding_wait(milane_binding* binding) {
  return guarded([&] { required(binding, "binding").outstanding->wait(); });
}

void milane_binding_release(milane_binding* binding) { delete binding; }

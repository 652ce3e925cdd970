#include <algorithm>
#include <future>
#include <memory>
#include <mutex>

#include "base/fail.h"
#include "milane/model.h"
#include "runtime/ports.h"
#include "runtime/session.h"

namespace milane {
namespace runtime {

/// What a `Binding` is.
class Bound {
 public:
  /// The part that a queued request holds, which does not keep the session alive.
  struct Work {
    std::shared_ptr<Executables> executables;
    std::shared_ptr<Executable> executable;
    std::unique_ptr<Invocation> invocation;

    ~Work() {
      const std::lock_guard lock(executables->mutex);
      invocation.reset();
      executable.reset();
    }
    void run() const {
      const std::lock_guard lock(executables->mutex);
      invocation->run(nullptr);
    }
  };

  std::shared_ptr<Session> session;
  std::shared_ptr<Work> work;
  NamedBuffers buffers;
};

}  // namespace runtime

namespace {

void check_buffers(const std::vector<Port>& ports, const NamedBuffers& buffers,
                   std::string_view kind) {
  for (const auto& [name, buffer] : buffers) {
    const Port& port = ports[runtime::require_port(ports, name, kind)];
    if (!buffer) fail("the buffer for the {} '{}' is empty", kind, name);
    runtime::require_shape(port, buffer.layout().shape, kind);
  }
}

// The device writes outputs and states while it still reads the other ports.
void refuse_shared_storage(const runtime::PortBuffers& buffers) {
  std::vector<const runtime::Storage*> seen;
  for (const Buffer& input : buffers.inputs) seen.push_back(input.storage().get());
  for (const auto* written : {&buffers.outputs, &buffers.states}) {
    for (const Buffer& buffer : *written) {
      if (std::ranges::count(seen, buffer.storage().get()) > 0) {
        fail(
            "the buffer of an output or state is also bound to another port; to feed an output "
            "back, make two bindings with the buffers swapped");
      }
      seen.push_back(buffer.storage().get());
    }
  }
}

std::vector<Buffer> given_or_new(runtime::Executable& executable, runtime::PortKind kind,
                                 const std::vector<Port>& ports, const NamedBuffers& given) {
  std::vector<Buffer> buffers;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const auto found = given.find(ports[i].name);
    buffers.push_back(found != given.end() ? found->second : executable.make_buffer(kind, i));
    if (found == given.end() || is_static(ports[i].shape)) continue;
    const Port exact{ports[i].name, ports[i].dtype, executable.make_buffer(kind, i).layout().shape};
    runtime::require_shape(exact, buffers[i].layout().shape, "port");
  }
  return buffers;
}

}  // namespace

Binding Model::bind(const NamedBuffers& input_buffers, const NamedBuffers& output_buffers,
                    const State& state) const {
  using runtime::PortKind;
  check_buffers(inputs(), input_buffers, "input");
  check_buffers(outputs(), output_buffers, "output");
  runtime::Executables& executables = *session_->executables;
  std::vector<Shape> shapes;
  for (const Port& port : inputs()) {
    const auto found = input_buffers.find(port.name);
    shapes.push_back(found != input_buffers.end() ? found->second.layout().shape
                                                  : executables.usual_shape(port));
  }
  runtime::PortBuffers buffers{
      .states = runtime::state_buffers(states(), state.buffers().empty() ? make_state() : state)};

  auto bound = std::make_shared<runtime::Bound>();
  bound->session = session_;
  bound->work = std::make_shared<runtime::Bound::Work>();
  bound->work->executables = session_->executables;
  const std::lock_guard lock(executables.mutex);
  runtime::Executable& executable = *(bound->work->executable = executables.for_shapes(shapes));
  buffers.inputs = given_or_new(executable, PortKind::input, inputs(), input_buffers);
  buffers.outputs = given_or_new(executable, PortKind::output, outputs(), output_buffers);
  refuse_shared_storage(buffers);
  bound->work->invocation = executable.bind(buffers);

  const auto name = [&](const std::vector<Port>& ports, const std::vector<Buffer>& in_order) {
    for (std::size_t i = 0; i < ports.size(); ++i)
      bound->buffers.emplace(ports[i].name, in_order[i]);
  };
  name(inputs(), buffers.inputs);
  name(outputs(), buffers.outputs);
  name(states(), buffers.states);
  return Binding(bound);
}

void Binding::run() const { bound_->work->run(); }

void Binding::submit(Completion done) const {
  bound_->session->queue.submit([work = bound_->work, done = std::move(done)] {
    std::exception_ptr failure;
    try {
      work->run();
    } catch (...) {
      failure = std::current_exception();
    }
    if (done) done(std::move(failure));
  });
}

std::future<void> Binding::submit() const {
  auto promise = std::make_shared<std::promise<void>>();
  std::future<void> future = promise->get_future();
  submit([promise](const std::exception_ptr& failure) {
    failure ? promise->set_exception(failure) : promise->set_value();
  });
  return future;
}

const Buffer& Binding::buffer(std::string_view port) const {
  const auto found = bound_->buffers.find(port);
  if (found == bound_->buffers.end()) fail("the model has no port '{}'", port);
  return found->second;
}

}  // namespace milane

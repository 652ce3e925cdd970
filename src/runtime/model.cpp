#include "milane/model.h"

#include <functional>
#include <future>
#include <memory>
#include <mutex>

#include "base/fail.h"
#include "runtime/ports.h"
#include "runtime/session.h"

namespace milane {
namespace {

NamedTensors predict_on(runtime::Executables& executables, const NamedTensors& inputs,
                        const State& state, runtime::Trace* trace) {
  const runtime::Recipe& recipe = executables.recipe;
  const std::vector<Tensor> tensors = runtime::convert_inputs(recipe.inputs, inputs);
  const std::vector<Buffer> states = runtime::state_buffers(recipe.states, state);
  const std::lock_guard lock(executables.mutex);
  std::vector<Tensor> results = executables.for_inputs(tensors)->run(tensors, states, trace);
  NamedTensors outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs.emplace(recipe.outputs[i].name, std::move(results[i]));
  }
  return outputs;
}

}  // namespace

const Buffer& State::buffer(std::string_view name) const {
  const auto found = buffers_.find(name);
  if (found == buffers_.end() || !found->second) fail("this state has no tensor '{}'", name);
  return found->second;
}

const std::string& Model::device() const { return session_->executables->recipe.device; }
const std::vector<Port>& Model::inputs() const { return session_->executables->recipe.inputs; }
const std::vector<Port>& Model::outputs() const { return session_->executables->recipe.outputs; }
const std::vector<Port>& Model::states() const { return session_->executables->recipe.states; }

Placement Model::placement() const {
  const std::lock_guard lock(session_->executables->mutex);
  return session_->executables->latest()->placement();
}

Counters Model::counters() const {
  const runtime::Tally& tally = *session_->executables->tally;
  return {tally.compiles, tally.dispatches, tally.copies, tally.copied_bytes};
}

NamedTensors Model::predict(const NamedTensors& inputs, const State& state,
                            std::vector<TraceEvent>* trace) const {
  return predict_on(*session_->executables, inputs, state, trace);
}

void Model::submit(NamedTensors inputs, State state,
                   std::function<void(NamedTensors, std::exception_ptr)> done) const {
  session_->queue.submit([executables = session_->executables, inputs = std::move(inputs),
                          state = std::move(state), done = std::move(done)] {
    NamedTensors outputs;
    std::exception_ptr failure;
    try {
      outputs = predict_on(*executables, inputs, state, nullptr);
    } catch (...) {
      failure = std::current_exception();
    }
    if (done) done(std::move(outputs), std::move(failure));
  });
}

std::future<NamedTensors> Model::submit(NamedTensors inputs, State state) const {
  auto promise = std::make_shared<std::promise<NamedTensors>>();
  std::future<NamedTensors> future = promise->get_future();
  submit(std::move(inputs), std::move(state),
         [promise](NamedTensors outputs, const std::exception_ptr& failure) {
           failure ? promise->set_exception(failure) : promise->set_value(std::move(outputs));
         });
  return future;
}

State Model::make_state() const {
  const std::lock_guard lock(session_->executables->mutex);
  NamedBuffers buffers;
  for (std::size_t i = 0; i < states().size(); ++i) {
    buffers[states()[i].name] =
        session_->executables->latest()->make_buffer(runtime::PortKind::state, i);
  }
  return State(std::move(buffers));
}

Buffer Model::make_buffer(std::string_view port) const {
  using runtime::PortKind;
  for (const auto& [kind, ports] : {std::pair{PortKind::input, &inputs()},
                                    {PortKind::output, &outputs()},
                                    {PortKind::state, &states()}}) {
    if (const auto index = runtime::find_port(*ports, port)) {
      const std::lock_guard lock(session_->executables->mutex);
      return session_->executables->usual()->make_buffer(kind, *index);
    }
  }
  fail("the model has no port '{}'; its inputs are {}, and its outputs {}", port,
       runtime::describe(inputs()), runtime::describe(outputs()));
}

}  // namespace milane

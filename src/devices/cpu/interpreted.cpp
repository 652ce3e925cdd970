#include "devices/cpu/interpreted.h"

#include <array>
#include <optional>
#include <span>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "mil/flops.h"

namespace milane::devices {
namespace {

class CopyingInvocation final : public runtime::Invocation {
 public:
  CopyingInvocation(runtime::Executable& executable, const std::vector<Port>& inputs,
                    runtime::PortBuffers buffers, runtime::Tally& tally)
      : executable_(executable), inputs_(inputs), buffers_(std::move(buffers)), tally_(tally) {}

  void run(runtime::Trace* trace) override {
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      inputs.push_back(buffers_.inputs[i].read().to(inputs_[i].dtype));
      tally_.count_copy(inputs[i].bytes().size());
    }
    const std::vector<Tensor> outputs = executable_.run(inputs, buffers_.states, trace);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      buffers_.outputs[i].write(outputs[i]);
      tally_.count_copy(outputs[i].bytes().size());
    }
  }

 private:
  runtime::Executable& executable_;
  const std::vector<Port>& inputs_;
  runtime::PortBuffers buffers_;
  runtime::Tally& tally_;
};

class Interpreted final : public runtime::Executable {
 public:
  Interpreted(mil::FunctionPtr function, std::shared_ptr<runtime::Tally> tally,
              interpreter::Hooks hooks, Prelude prelude)
      : function_(std::move(function)),
        ports_{mil::input_ports(*function_), mil::output_ports(*function_),
               mil::state_ports(*function_)},
        tally_(std::move(tally)),
        prelude_(std::move(prelude)),
        interpreter_(*function_, with_timing(std::move(hooks))) {
    ports_[0].resize(ports_[0].size() - prelude_.results);
  }

  Placement placement() const override {
    return prelude_.executable ? prelude_.placement : placement_on_cpu(*function_);
  }

  Buffer make_buffer(runtime::PortKind kind, std::size_t index) override {
    return host_buffer_for(ports_.at(static_cast<std::size_t>(kind)).at(index));
  }

  std::unique_ptr<runtime::Invocation> bind(const runtime::PortBuffers& buffers) override {
    return std::make_unique<CopyingInvocation>(*this, ports_[0], buffers, *tally_);
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const Buffer> states,
                          runtime::Trace* trace) override {
    trace_ = trace;
    clock_ = {};
    const std::vector<const mil::Value*>& parameters = function_->body.inputs;
    std::vector<Tensor> arguments;
    std::vector<Tensor> given(inputs.begin(), inputs.end());
    if (prelude_.executable) {
      for (Tensor& result : prelude_.executable->run(inputs, {}, trace)) {
        given.push_back(std::move(result));
      }
    }
    auto input = given.begin();
    auto state = states.begin();
    for (const mil::Value* value : parameters) {
      arguments.push_back(value->type.is_state() ? (state++)->read().to(value->dtype()) : *input++);
    }
    std::vector<Tensor> outputs = interpreter_.run(arguments);
    state = states.begin();
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (parameters[i]->type.is_state()) (state++)->write(arguments[i]);
    }
    for (Tensor& output : outputs) {
      if (output.owner().use_count() != 1) output = output.clone();
    }
    return outputs;
  }

 private:
  interpreter::Hooks with_timing(interpreter::Hooks hooks) {
    hooks.compute = [this, inner = std::move(hooks.compute)](const mil::Op& op,
                                                             const kernels::Call& call) {
      const double start = trace_ != nullptr ? clock_.microseconds() : 0;
      std::optional<kernels::Results> results = inner ? inner(op, call) : std::nullopt;
      if (!results) results = kernels::run_reference(call);
      if (trace_ != nullptr)
        trace_->push_back({op.name(), op.kind, start, clock_.microseconds() - start});
      return results;
    };
    return hooks;
  }

  mil::FunctionPtr function_;
  std::array<std::vector<Port>, 3> ports_;  // By `PortKind`.
  std::shared_ptr<runtime::Tally> tally_;
  runtime::Trace* trace_ = nullptr;
  Stopwatch clock_;
  Prelude prelude_;
  interpreter::Interpreter interpreter_;
};

}  // namespace

std::unique_ptr<runtime::Executable> make_interpreted(mil::FunctionPtr function,
                                                      std::shared_ptr<runtime::Tally> tally,
                                                      interpreter::Hooks hooks, Prelude prelude) {
  return std::make_unique<Interpreted>(std::move(function), std::move(tally), std::move(hooks),
                                       std::move(prelude));
}

Placement placement_on_cpu(const mil::Function& function) {
  return {.segments = {{.ops = std::ssize(function.body.ops), .flops = mil::flops(function)}}};
}

Buffer host_buffer_for(const Port& port) {
  if (!is_static(port.shape)) {
    fail("the shape of '{}' depends on the data, so no buffer can hold it; call predict",
         port.name);
  }
  return Buffer::allocate(Layout::packed(port.dtype, port.shape));
}

}  // namespace milane::devices

#include "devices/engine/schedule.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "runtime/storage.h"

namespace milane::devices {

Schedule::Schedule(std::deque<Stage>& stages, Driver& driver, runtime::Tally& tally,
                   const std::vector<Terminal>& sources, std::vector<Terminal> targets)
    : driver_(driver), tally_(tally), unfilled_(std::move(targets)) {
  for (const Terminal& source : sources) {
    Home& home = homes_[source.tensor];
    if (source.buffer) home.replicas.push_back(source.buffer);
  }
  std::erase_if(unfilled_, [](const Terminal& target) { return !target.buffer; });
  const auto has_layout = [](const StagePort& port) { return port.layout.has_value(); };
  for (Stage& stage : stages) {
    if (std::ranges::all_of(stage.inputs, has_layout) &&
        std::ranges::all_of(stage.outputs, has_layout)) {
      add_bound_stage(stage);
    } else {
      add_loose_stage(stage);
    }
  }
  for (const Terminal& target : unfilled_) add_copy(target.tensor, target.buffer);
  add_waiting_calls();
}

bool Schedule::fits(const Stage& stage, const Buffer& buffer, const Layout& layout) const {
  return runtime::same_arrangement(buffer.layout(), layout) &&
         buffer.storage()->size() >= layout.bytes && (stage.cpu || driver_.accepts(buffer));
}

const Buffer& Schedule::spare(const Stage& stage, StagePort& port) {
  if (!port.spare)
    port.spare = stage.cpu ? Buffer::allocate(*port.layout) : driver_.allocate(*port.layout);
  return port.spare;
}

Buffer Schedule::source_for(const Stage& stage, StagePort& port) {
  if (!homes_.contains(port.tensor)) fail("no segment makes the tensor '{}'", port.tensor);
  std::vector<Buffer>& replicas = homes_[port.tensor].replicas;
  for (const Buffer& replica : replicas) {
    if (fits(stage, replica, *port.layout)) return {replica.storage(), *port.layout};
  }
  add_copy(port.tensor, spare(stage, port));
  if (!replicas.empty()) replicas.push_back(port.spare);
  return port.spare;
}

Buffer Schedule::target_for(const Stage& stage, StagePort& port) {
  const auto direct = std::ranges::find_if(unfilled_, [&](const Terminal& target) {
    return target.tensor == port.tensor && fits(stage, target.buffer, *port.layout);
  });
  Buffer buffer = direct != unfilled_.end() ? Buffer(direct->buffer.storage(), *port.layout)
                                            : spare(stage, port);
  if (direct != unfilled_.end()) unfilled_.erase(direct);
  homes_[port.tensor].replicas = {buffer};
  return buffer;
}

void Schedule::add_copy(const std::string& tensor, const Buffer& target) {
  if (!homes_.contains(tensor)) fail("no segment makes the tensor '{}'", tensor);
  add_step({tensor, "copy", [this, &home = homes_[tensor], target] {
              if (home.replicas.empty()) {
                target.write(home.loose.reshaped(target.layout().shape));
              } else {
                runtime::copy_elements(home.replicas[0], target);
              }
              tally_.count_copy(target.layout().bytes);
            }});
}

void Schedule::add_bound_stage(Stage& stage) {
  runtime::PortBuffers buffers;
  for (StagePort& port : stage.inputs) buffers.inputs.push_back(source_for(stage, port));
  for (StagePort& port : stage.outputs) buffers.outputs.push_back(target_for(stage, port));
  if (stage.cpu) {
    const std::shared_ptr<runtime::Invocation> invocation = stage.cpu->bind(buffers);
    add_step({stage.name, "cpu segment", [invocation] { invocation->run(nullptr); }});
    return;
  }
  waiting_calls_.push_back({stage.program.get(), buffers.inputs, buffers.outputs});
  waiting_names_.push_back(stage.name);
}

void Schedule::add_step(Step step) {
  add_waiting_calls();
  steps_.push_back(std::move(step));
}

void Schedule::add_waiting_calls() {
  const std::vector<Call> calls = std::exchange(waiting_calls_, {});
  const std::vector<std::string> names = std::exchange(waiting_names_, {});
  if (auto stream = calls.size() > 1 ? driver_.bind_stream(calls) : nullptr)
    return add_evaluation(join(names, ", "), std::move(stream), calls.size());
  for (std::size_t i = 0; i < calls.size(); ++i)
    add_evaluation(names[i], calls[i].program->bind(calls[i].inputs, calls[i].outputs), 1);
}

void Schedule::add_evaluation(std::string name, std::shared_ptr<Evaluation> evaluation,
                              std::size_t programs) {
  steps_.push_back(
      {std::move(name), "engine segment", [this, evaluation = std::move(evaluation), programs] {
         evaluation->run();
         tally_.dispatches += programs;
         for (const std::size_t bytes : evaluation->copies()) tally_.count_copy(bytes);
       }});
}

void Schedule::add_loose_stage(Stage& stage) {
  for (const StagePort& output : stage.outputs) homes_[output.tensor] = {};
  add_step({stage.name, "cpu segment", [this, &stage] {
              std::vector<Tensor> inputs;
              for (const StagePort& input : stage.inputs) {
                const Tensor tensor = get(input.tensor).to(input.port.dtype);
                inputs.push_back(is_static(input.port.shape) ? tensor.reshaped(input.port.shape)
                                                             : tensor);
              }
              std::vector<Tensor> outputs = stage.cpu->run(inputs, {}, nullptr);
              for (std::size_t i = 0; i < outputs.size(); ++i)
                set(stage.outputs[i].tensor, std::move(outputs[i]));
            }});
}

Tensor Schedule::get(const std::string& tensor) const {
  const auto found = homes_.find(tensor);
  if (found == homes_.end()) fail("no segment makes the tensor '{}'", tensor);
  return found->second.replicas.empty() ? found->second.loose : found->second.replicas[0].read();
}

void Schedule::run(runtime::Trace* trace) {
  const Stopwatch clock;
  for (const Step& step : steps_) {
    poll_interrupt();
    const double start = trace != nullptr ? clock.microseconds() : 0;
    step.run();
    if (trace != nullptr)
      trace->push_back({step.name, step.kind, start, clock.microseconds() - start});
  }
}

}  // namespace milane::devices

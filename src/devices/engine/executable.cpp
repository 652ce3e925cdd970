#include "devices/engine/executable.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <optional>
#include <span>

#include "base/fail.h"
#include "devices/cpu/interpreted.h"
#include "devices/engine/schedule.h"
#include "runtime/storage.h"

namespace milane::devices {
namespace {

// A state on the engine: a program reads one half and writes the other, and then they swap. So the
// state is never copied, and a run that fails leaves it as it was.
class StatePair final : public runtime::Storage {
 public:
  StatePair(Buffer first, Buffer second) : halves_{std::move(first), std::move(second)} {}

  bool swapped() const { return swapped_; }
  const Buffer& half(bool second) const { return halves_[second ? 1 : 0]; }
  const Buffer& current() const { return half(swapped_); }
  void swap() { swapped_ = !swapped_; }

  std::size_t size() const override { return current().storage()->size(); }
  std::byte* lock(Access access) override { return current().storage()->lock(access); }
  void unlock(Access access) noexcept override { current().storage()->unlock(access); }

 private:
  std::array<Buffer, 2> halves_;
  bool swapped_ = false;
};

// A plan with its segments loaded. Members end in reverse: programs before their driver.
struct LoadedPlan {
  std::shared_ptr<Driver> driver;
  std::shared_ptr<runtime::Tally> tally;
  engine::Plan plan;  // Without its segments, whose weights the stages have taken.
  std::deque<Stage> stages;
};

class PlanInvocation final : public runtime::Invocation {
 public:
  PlanInvocation(LoadedPlan& loaded, runtime::PortBuffers buffers)
      : loaded_(loaded), buffers_(std::move(buffers)), swapped_(buffers_.states.size()) {
    for (const Buffer& state : buffers_.states)
      pairs_.push_back(dynamic_cast<StatePair*>(state.storage().get()));
    // Both ways round are bound now, so that no run allocates.
    schedule(/*after_a_run=*/false);
    schedule(/*after_a_run=*/true);
  }

  const runtime::PortBuffers& buffers() const { return buffers_; }

  // The schedule for the halves that are current now, or that will be.
  Schedule& schedule(bool after_a_run = false) {
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      swapped_[i] = pairs_[i] != nullptr && pairs_[i]->swapped() != (after_a_run && is_written(i));
    }
    std::unique_ptr<Schedule>& found = schedules_[swapped_];
    if (!found) found = make_schedule();
    return *found;
  }

  void run(runtime::Trace* trace) override {
    schedule().run(trace);
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      if (pairs_[i] != nullptr && is_written(i)) pairs_[i]->swap();
    }
    for (const auto& [staged, state] : foreign_states_) {
      runtime::copy_elements(staged, state);
      loaded_.tally->count_copy(state.layout().bytes);
    }
  }

 private:
  bool is_written(std::size_t state) const {
    return loaded_.plan.state_tensors[state] != loaded_.plan.states[state].name;
  }

  // Where the new value of a state that is not a pair waits until nothing reads the old one.
  Buffer staging_for(const Buffer& state) {
    for (const auto& entry : foreign_states_) {
      if (entry.second.storage() == state.storage()) return entry.first;
    }
    return foreign_states_.emplace_back(loaded_.driver->allocate(state.layout()), state).first;
  }

  std::unique_ptr<Schedule> make_schedule() {
    const engine::Plan& plan = loaded_.plan;
    std::vector<Schedule::Terminal> sources;
    std::vector<Schedule::Terminal> targets;
    for (std::size_t i = 0; i < plan.inputs.size(); ++i)
      sources.push_back({plan.inputs[i].name, buffers_.inputs[i]});
    for (std::size_t i = 0; i < plan.outputs.size(); ++i)
      targets.push_back({plan.output_tensors[i], buffers_.outputs[i]});
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      const StatePair* pair = pairs_[i];
      sources.push_back(
          {plan.states[i].name, pair != nullptr ? pair->half(swapped_[i]) : buffers_.states[i]});
      if (!is_written(i)) continue;
      targets.push_back({plan.state_tensors[i], pair != nullptr ? pair->half(!swapped_[i])
                                                                : staging_for(buffers_.states[i])});
    }
    return std::make_unique<Schedule>(loaded_.stages, *loaded_.driver, *loaded_.tally, sources,
                                      std::move(targets));
  }

  LoadedPlan& loaded_;
  runtime::PortBuffers buffers_;
  std::vector<StatePair*> pairs_;  // Null for a state that another device made.
  std::vector<std::pair<Buffer, Buffer>> foreign_states_;
  std::vector<bool> swapped_;  // For each state, whether its second half is the one to read.
  std::map<std::vector<bool>, std::unique_ptr<Schedule>> schedules_;
};

class PlanExecutable final : public runtime::Executable {
 public:
  PlanExecutable(const engine::Plan& plan, std::shared_ptr<Driver> driver,
                 const ModelOptions& options, std::shared_ptr<runtime::Tally> tally)
      : loaded_{std::move(driver), std::move(tally), plan} {
    loaded_.plan.segments.clear();
    for (const engine::Segment& segment : plan.segments) {
      loaded_.stages.emplace_back(segment, *loaded_.driver, options, loaded_.tally);
    }
  }

  Placement placement() const override { return loaded_.plan.placement; }

  Buffer make_buffer(runtime::PortKind kind, std::size_t index) override {
    const engine::Plan& plan = loaded_.plan;
    if (kind == runtime::PortKind::input)
      return buffer_for(plan.inputs[index], {plan.inputs[index].name});
    if (kind == runtime::PortKind::output)
      return buffer_for(plan.outputs[index], {plan.output_tensors[index]});
    const auto half = [&] {
      return buffer_for(plan.states[index], {plan.states[index].name, plan.state_tensors[index]});
    };
    const auto pair = std::make_shared<StatePair>(half(), half());
    return {pair, pair->current().layout()};
  }

  std::unique_ptr<runtime::Invocation> bind(const runtime::PortBuffers& buffers) override {
    return std::make_unique<PlanInvocation>(loaded_, buffers);
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const Buffer> states,
                          runtime::Trace* trace) override {
    const engine::Plan& plan = loaded_.plan;
    PlanInvocation& invocation = own_invocation(states);
    Schedule& schedule = invocation.schedule();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Buffer& buffer = invocation.buffers().inputs[i];
      buffer ? buffer.write(inputs[i]) : schedule.set(plan.inputs[i].name, inputs[i].clone());
    }
    invocation.run(trace);
    std::vector<Tensor> outputs;
    for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
      const Port& port = plan.outputs[i];
      Tensor output = schedule.get(plan.output_tensors[i]).to(port.dtype);
      outputs.push_back(is_static(port.shape) ? output.reshaped(port.shape) : std::move(output));
    }
    return outputs;
  }

 private:
  // In the engine's layout if only the engine touches these tensors. A CPU segment may need the
  // port's own type, and copies less from packed memory.
  Buffer buffer_for(const Port& port, std::initializer_list<std::string_view> tensors) {
    std::optional<Layout> layout;
    for (const Stage& stage : loaded_.stages) {
      for (const auto* ports : {&stage.outputs, &stage.inputs}) {
        const auto used = std::ranges::find_first_of(*ports, tensors, {}, &StagePort::tensor);
        if (used == ports->end()) continue;
        if (stage.cpu) return host_buffer_for(port);
        if (!layout) layout = runtime::reshaped(*used->layout, port.shape);
      }
    }
    return layout ? loaded_.driver->allocate(*layout) : host_buffer_for(port);
  }

  // What `run` evaluates, bound again whenever it is given another state.
  PlanInvocation& own_invocation(std::span<const Buffer> states) {
    if (own_ && std::ranges::equal(own_->buffers().states, states, {}, &Buffer::storage,
                                   &Buffer::storage)) {
      return *own_;
    }
    runtime::PortBuffers buffers{.outputs = std::vector<Buffer>(loaded_.plan.outputs.size()),
                                 .states = {states.begin(), states.end()}};
    for (std::size_t i = 0; i < loaded_.plan.inputs.size(); ++i) {
      if (own_) {
        buffers.inputs.push_back(own_->buffers().inputs[i]);
      } else {
        buffers.inputs.push_back(fits_a_buffer(loaded_.plan.inputs[i])
                                     ? make_buffer(runtime::PortKind::input, i)
                                     : Buffer());
      }
    }
    own_ = std::make_unique<PlanInvocation>(loaded_, std::move(buffers));
    return *own_;
  }

  LoadedPlan loaded_;
  std::unique_ptr<PlanInvocation> own_;
};

void require_engine_only(const engine::Plan& plan) {
  if (std::ranges::all_of(plan.segments, &engine::Segment::on_engine)) return;
  std::vector<Diagnostic> reasons;
  for (const Placement::CpuOp& op : plan.placement.cpu_ops) {
    reasons.push_back({.op = op.name,
                       .location = op.location,
                       .message = fmt::format("{} would run on the CPU, which --strict refuses: {}",
                                              op.kind, op.reason)});
  }
  if (reasons.empty())
    reasons.push_back({.message = "the program has a CPU segment, which --strict refuses"});
  throw Error(ErrorKind::refused, std::move(reasons));
}

}  // namespace

std::unique_ptr<runtime::Executable> load_plan(const engine::Plan& plan,
                                               std::shared_ptr<Driver> driver,
                                               const ModelOptions& options,
                                               std::shared_ptr<runtime::Tally> tally) {
  if (options.strict) require_engine_only(plan);
  return std::make_unique<PlanExecutable>(plan, std::move(driver), options, std::move(tally));
}

}  // namespace milane::devices

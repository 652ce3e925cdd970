#include "devices/cpu/planned.h"

#include <algorithm>
#include <array>
#include <span>

#include "devices/cpu/emit/emit.h"
#include "devices/cpu/interpreted.h"
#include "runtime/storage.h"

namespace milane::devices {
namespace {

using runtime::PortKind;

/// A buffer as the packed memory that a schedule needs: its own, or else a counted copy.
class PortMemory {
 public:
  PortMemory(const Port& port, PortKind kind, Buffer buffer)
      : kind_(kind), buffer_(std::move(buffer)), direct_(buffer_) {
    if (buffer_.layout().dtype != port.dtype || !buffer_.layout().is_packed()) {
      direct_ = host_buffer_for(port);
    }
  }

  std::byte* open(runtime::Tally& tally) const {
    if (kind_ != PortKind::output) transfer(buffer_, direct_, tally);
    return direct_.storage()->lock(access());
  }
  void close() const noexcept { direct_.storage()->unlock(access()); }
  void publish(runtime::Tally& tally) const {
    if (kind_ != PortKind::input) transfer(direct_, buffer_, tally);
  }

 private:
  Access access() const { return kind_ == PortKind::input ? Access::read : Access::write; }

  static void transfer(const Buffer& from, const Buffer& to, runtime::Tally& tally) {
    if (from.storage() == to.storage()) return;
    runtime::copy_elements(from, to);
    tally.count_copy(to.layout().bytes);
  }

  PortKind kind_;
  Buffer buffer_;
  Buffer direct_;
};

class Planned final : public runtime::Executable {
 public:
  Planned(const mil::FunctionPtr& function, ThreadPool& pool, std::shared_ptr<runtime::Tally> tally)
      : ports_{mil::input_ports(*function), mil::output_ports(*function),
               mil::state_ports(*function)},
        placement_(placement_on_cpu(*function)),
        pool_(pool),
        tally_(std::move(tally)) {
    cpu::Planner planner(function, pool);
    schedule_ = planner.plan([&](const cpu::Group& group) { cpu::emit(planner, group); });
  }

  Placement placement() const override { return placement_; }

  Buffer make_buffer(PortKind kind, std::size_t index) override {
    return host_buffer_for(ports(kind).at(index));
  }

  std::unique_ptr<runtime::Invocation> bind(const runtime::PortBuffers& buffers) override {
    auto bound = std::make_unique<Bound>(*this);
    bound->add(PortKind::input, buffers.inputs);
    bound->add(PortKind::output, buffers.outputs);
    bound->add(PortKind::state, buffers.states);
    return bound;
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const Buffer> states,
                          runtime::Trace* trace) override {
    Bound bound(*this);
    for (const Tensor& input : inputs) bound.add(input);
    std::vector<Tensor> outputs;
    for (const Port& port : ports(PortKind::output)) {
      bound.add(outputs.emplace_back(Tensor::uninitialized(port.dtype, port.shape)));
    }
    bound.add(PortKind::state, states);
    bound.run(trace);
    return outputs;
  }

 private:
  class Bound final : public runtime::Invocation {
   public:
    explicit Bound(Planned& owner) : owner_(owner) {}

    /// Tensors come before any buffers.
    void add(const Tensor& tensor) {
      addresses_.push_back(const_cast<std::byte*>(tensor.bytes().data()));
    }

    void add(PortKind kind, std::span<const Buffer> buffers) {
      for (std::size_t i = 0; i < buffers.size(); ++i) {
        buffers_.emplace_back(owner_.ports(kind)[i], kind, buffers[i]);
        addresses_.push_back(nullptr);
      }
    }

    void run(runtime::Trace* trace) override {
      const std::span<std::byte*> slots = std::span(addresses_).last(buffers_.size());
      std::size_t opened = 0;
      const auto close_all = [&] {
        while (opened > 0) buffers_[--opened].close();
      };
      try {
        for (; opened < slots.size(); ++opened)
          slots[opened] = buffers_[opened].open(*owner_.tally_);
        owner_.schedule_.run(addresses_, owner_.pool_, trace);
      } catch (...) {
        close_all();
        throw;
      }
      close_all();
      for (const PortMemory& buffer : buffers_) buffer.publish(*owner_.tally_);
    }

   private:
    Planned& owner_;
    std::vector<PortMemory> buffers_;
    std::vector<std::byte*> addresses_;
  };

  const std::vector<Port>& ports(PortKind kind) const {
    return ports_[static_cast<std::size_t>(kind)];
  }

  std::array<std::vector<Port>, 3> ports_;
  Placement placement_;
  ThreadPool& pool_;
  std::shared_ptr<runtime::Tally> tally_;
  cpu::Schedule schedule_;
};

}  // namespace

bool can_plan(const mil::Value& value) {
  const mil::Type& type = value.type;
  return (type.is_tensor() || type.is_state()) && type.is_static() && bits_of(type.dtype) >= 8 &&
         (!is_float(type.dtype) || type.dtype <= DType::fp32);
}

bool can_plan(const mil::Op& op) {
  if (op.kind.starts_with("constexpr_")) return true;
  bool plannable = op.blocks.empty() && std::ranges::all_of(op.results, [](const auto* value) {
                     return can_plan(*value);
                   });
  mil::for_each_operand(op, [&](const mil::Value& value) {
    plannable = plannable && (can_plan(value) || (value.type.is_tensor() && mil::is_weight(value)));
  });
  return plannable;
}

std::unique_ptr<runtime::Executable> make_planned(const mil::FunctionPtr& function,
                                                  ThreadPool& pool,
                                                  std::shared_ptr<runtime::Tally> tally) {
  return std::make_unique<Planned>(function, pool, std::move(tally));
}

}  // namespace milane::devices

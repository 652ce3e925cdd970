#pragma once

// The contract that `cpu` and the engine device meet. `Model` stands above it, and does what they
// share: names, input conversion, flexible shapes, locking and the queue.

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "mil/ir.h"
#include "milane/buffer.h"
#include "milane/model.h"

namespace milane::runtime {

/// `Counters` while they are being counted.
struct Tally {
  std::atomic<std::uint64_t> compiles{0};
  std::atomic<std::uint64_t> dispatches{0};
  std::atomic<std::uint64_t> copies{0};
  std::atomic<std::uint64_t> copied_bytes{0};

  void count_copy(std::size_t bytes) {
    ++copies;
    copied_bytes += bytes;
  }
};

using Trace = std::vector<TraceEvent>;

/// A buffer for each port, in the order of `input_ports`, `output_ports` and `state_ports`.
struct PortBuffers {
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::vector<Buffer> states;
};

/// An executable with its buffers bound.
class Invocation {
 public:
  virtual ~Invocation() = default;
  /// Allocates nothing unless `trace` is given, which gains events timed from this call's start.
  virtual void run(Trace* trace) = 0;
};

enum class PortKind : std::uint8_t { input, output, state };

/// A function compiled for static input shapes. It outlives its invocations, and only one thread
/// at a time uses it or any of them, so they can share its working memory.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual Placement placement() const = 0;

  /// A zeroed buffer in the device's preferred layout, with the port's shape. Its type may differ
  /// from the port's, as where the engine takes fp16 for an fp32 port. Throws for a port that no
  /// buffer can hold: a string, or an output whose shape depends on the data.
  virtual Buffer make_buffer(PortKind kind, std::size_t index) = 0;

  /// Each buffer has its port's shape, but any type, strides and home. One that does not fit
  /// costs a counted copy on each run.
  virtual std::unique_ptr<Invocation> bind(const PortBuffers& buffers) = 0;

  /// One run on tensors of the ports' types. The results share storage with nothing.
  virtual std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const Buffer> states,
                                  Trace* trace) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  /// As `Model::device` reports it.
  virtual std::string name() const = 0;

  /// `function` is verified, has its weights and has static input shapes.
  virtual std::unique_ptr<Executable> compile(mil::FunctionPtr function,
                                              const ModelOptions& options,
                                              std::shared_ptr<Tally> tally) = 0;
};

}  // namespace milane::runtime

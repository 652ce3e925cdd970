#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "milane/buffer.h"
#include "milane/diagnostic.h"
#include "milane/export.h"
#include "milane/port.h"
#include "milane/program.h"

namespace milane {

namespace runtime {
class Session;
class Bound;
}  // namespace runtime

struct ModelOptions {
  /// "auto", "cpu", "sim:m1" to "sim:m6", "ane", "ane:in-memory", "ane:client" or "ane:e5rt".
  std::string device = "auto";
  std::string function;  ///< Empty for the default one.
  int threads = 0;       ///< 0 for one a core.
  bool as_is = false;    ///< Hand the program to the driver without rewriting it.
  bool strict = false;   ///< Refuse a program that needs a CPU segment.
  bool cache = true;     ///< Keep the program, as lowered for `ane`, for the next start.
  /// For flexible inputs: the shapes that buffers and `placement` are for, if not the default.
  NamedShapes shapes;
};

/// Which parts of a program run on the engine.
struct Placement {
  struct Segment {
    bool on_engine = false;
    std::int64_t ops = 0;
    double flops = 0;
  };
  struct CpuOp {
    std::string name;
    std::string kind;
    std::string reason;
    Location location;
  };

  double engine_share = 0;  ///< Of the FLOPs, from 0 to 1.
  std::vector<Segment> segments;
  std::vector<CpuOp> cpu_ops;  ///< Empty on `cpu`, where no op needs a reason.
};

/// What a model has done since it was loaded.
struct Counters {
  std::uint64_t compiles = 0;    ///< Programs handed to the engine's driver.
  std::uint64_t dispatches = 0;  ///< Evaluations on the engine.
  std::uint64_t copies = 0;      ///< Made because a bound buffer's layout or home did not fit.
  std::uint64_t copied_bytes = 0;
};

/// The time that one op, fused group or segment took.
struct TraceEvent {
  std::string name;
  std::string kind;
  double start_us = 0;
  double duration_us = 0;
};

using NamedBuffers = std::map<std::string, Buffer, std::less<>>;
/// Called on the queue's thread, with null for success.
using Completion = std::function<void(std::exception_ptr)>;

/// The state tensors of a stateful model, zero at first. Copies share them.
class MILANE_API State {
 public:
  State() = default;
  explicit State(NamedBuffers buffers) : buffers_(std::move(buffers)) {}

  const NamedBuffers& buffers() const { return buffers_; }
  const Buffer& buffer(std::string_view name) const;
  Tensor read(std::string_view name) const { return buffer(name).read(); }
  void write(std::string_view name, const Tensor& value) const { buffer(name).write(value); }

 private:
  NamedBuffers buffers_;
};

/// A model with a buffer bound to each port. It keeps the model and the buffers alive.
class MILANE_API Binding {
 public:
  /// Evaluates once, in place. Allocates nothing.
  void run() const;
  /// Queues an evaluation. Requests of one model end in order; with 127 pending, this waits.
  std::future<void> submit() const;
  void submit(Completion done) const;
  /// The buffer of an input, output or state.
  const Buffer& buffer(std::string_view port) const;

  /// For the library's own use.
  explicit Binding(std::shared_ptr<runtime::Bound> bound) : bound_(std::move(bound)) {}

 private:
  std::shared_ptr<runtime::Bound> bound_;
};

/// One function of a program, compiled and loaded on a device. Copies share it. Safe from
/// several threads; evaluations of one model take turns.
class MILANE_API Model {
 public:
  explicit Model(const Program& program, const ModelOptions& options = {});
  /// Anything that `Program::load` reads, or a folder that `compile` wrote.
  static Model load(const std::filesystem::path& path, const ModelOptions& options = {});

  /// The device that was chosen, such as "cpu", "sim:m4" or "ane:in-memory".
  const std::string& device() const;
  Placement placement() const;
  Counters counters() const;
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  const std::vector<Port>& states() const;

  /// Converts the inputs as Core ML does, and returns new tensors. A stateful model needs
  /// `state`. A flexible model is compiled for each new set of shapes. `trace` gains the times.
  NamedTensors predict(const NamedTensors& inputs, const State& state = {},
                       std::vector<TraceEvent>* trace = nullptr) const;
  /// Queues a `predict`. The inputs must not change until it ends.
  std::future<NamedTensors> submit(NamedTensors inputs, State state = {}) const;
  void submit(NamedTensors inputs, State state,
              std::function<void(NamedTensors, std::exception_ptr)> done) const;

  State make_state() const;
  /// A zeroed buffer that the device can use for this port with no copy.
  Buffer make_buffer(std::string_view port) const;
  /// Ports that are left out get new buffers. One buffer may not be both an input and an output.
  Binding bind(const NamedBuffers& inputs = {}, const NamedBuffers& outputs = {},
               const State& state = {}) const;

  /// For the library's own use.
  explicit Model(std::shared_ptr<runtime::Session> session) : session_(std::move(session)) {}

 private:
  std::shared_ptr<runtime::Session> session_;
};

}  // namespace milane

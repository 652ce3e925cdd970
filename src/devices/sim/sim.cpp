#include "devices/sim/sim.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "base/fail.h"
#include "engine/numerics/arithmetic.h"
#include "formats/read.h"
#include "runtime/storage.h"

namespace milane::devices {
namespace {

constexpr std::size_t kSimRowAlignment = 64;

/// The ports of one direction as Apple's compiler lays them out: by name, as plain text.
struct SortedPorts {
  std::vector<DriverPort> ports;
  std::vector<std::size_t> declared;  // For each, its place in the function.

  explicit SortedPorts(const std::vector<const mil::Value*>& values) : declared(values.size()) {
    std::iota(declared.begin(), declared.end(), 0);
    std::sort(declared.begin(), declared.end(),
              [&](std::size_t a, std::size_t b) { return values[a]->name < values[b]->name; });
    for (const std::size_t index : declared) {
      const mil::Value& value = *values[index];
      ports.push_back(
          {value.name, Layout::padded_rows(value.dtype(), value.shape(), kSimRowAlignment)});
    }
  }

  /// The engine looks at a buffer's size alone, and misreads one that is arranged otherwise.
  void check(std::span<const Buffer> buffers, std::string_view what) const {
    if (buffers.size() != ports.size()) {
      fail_device("the program has {} {}, not {}", ports.size(), what, buffers.size());
    }
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const std::size_t bytes = buffers[i] ? buffers[i].storage()->size() : 0;
      if (bytes < ports[i].layout.bytes) {
        fail_device("the buffer of '{}' has {} bytes and needs {}, with rows padded to {}",
                    ports[i].name, bytes, ports[i].layout.bytes, kSimRowAlignment);
      }
    }
  }
};

class SimProgram final : public LoadedProgram {
 public:
  SimProgram(mil::FunctionPtr function, const engine::Chip& chip,
             std::span<const engine::Finding> findings, ThreadPool& pool)
      : function_(std::move(function)),
        inputs_(function_->body.inputs),
        outputs_(function_->body.outputs),
        arithmetic_(*function_, chip, findings, pool, [](const mil::Op&) { return true; }),
        interpreter_(*function_, arithmetic_.hooks()) {}

  const std::vector<DriverPort>& inputs() const override { return inputs_.ports; }
  const std::vector<DriverPort>& outputs() const override { return outputs_.ports; }
  std::unique_ptr<Evaluation> bind(std::span<const Buffer> inputs,
                                   std::span<const Buffer> outputs) override;

  void evaluate(std::span<const Buffer> inputs, std::span<const Buffer> outputs) {
    std::vector<Tensor> arguments(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Buffer port(inputs[i].storage(), inputs_.ports[i].layout);
      arguments[inputs_.declared[i]] = engine::numerics::admitted(port.read());
    }
    const std::vector<Tensor> results = interpreter_.run(arguments);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      Buffer(outputs[i].storage(), outputs_.ports[i].layout).write(results[outputs_.declared[i]]);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::size_t index = inputs_.declared[i];
      if (!function_->body.inputs[index]->type.is_state()) continue;
      Buffer(inputs[i].storage(), inputs_.ports[i].layout).write(arguments[index]);
    }
  }

 private:
  mil::FunctionPtr function_;
  SortedPorts inputs_;
  SortedPorts outputs_;
  engine::numerics::Arithmetic arithmetic_;
  interpreter::Interpreter interpreter_;
};

class SimEvaluation final : public Evaluation {
 public:
  SimEvaluation(SimProgram& program, std::span<const Buffer> inputs,
                std::span<const Buffer> outputs)
      : program_(program),
        inputs_(inputs.begin(), inputs.end()),
        outputs_(outputs.begin(), outputs.end()) {}

  void run() override { program_.evaluate(inputs_, outputs_); }

 private:
  SimProgram& program_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
};

std::unique_ptr<Evaluation> SimProgram::bind(std::span<const Buffer> inputs,
                                             std::span<const Buffer> outputs) {
  inputs_.check(inputs, "inputs");
  outputs_.check(outputs, "outputs");
  return std::make_unique<SimEvaluation>(*this, inputs, outputs);
}

/// Apple's compiler refuses text that it cannot read, as it does any other fault.
mil::FunctionPtr parse_or_refuse(const ProgramSource& source) {
  std::vector<Diagnostic> errors;
  try {
    const formats::Reading reading =
        formats::read_mil_text({"model.mil", source.text}, source.weights);
    std::copy_if(reading.diagnostics.begin(), reading.diagnostics.end(), std::back_inserter(errors),
                 [](const Diagnostic& found) { return found.level == Level::error; });
    if (errors.empty()) return reading.module->function();
  } catch (const Error& error) {
    if (error.diagnostics().empty()) throw Error(ErrorKind::refused, error.what());
    errors = error.diagnostics();
  }
  throw Error(ErrorKind::refused, std::move(errors));
}

class SimDriver final : public Driver {
 public:
  SimDriver(const engine::Chip& chip, int threads)
      : chip_(chip), pool_(ThreadPool::shared(threads)) {}

  std::string name() const override { return "sim:" + chip_.name; }
  std::string chip() const override { return chip_.name; }

  std::unique_ptr<LoadedProgram> load(const ProgramSource& source) override {
    mil::FunctionPtr function = parse_or_refuse(source);
    const std::vector<engine::Finding> findings = engine::find_faults(*function, chip_);
    std::vector<Diagnostic> refusals;
    for (const engine::Finding& finding : findings) {
      if (finding.refuses()) refusals.push_back(finding.diagnostic());
    }
    if (!refusals.empty()) throw Error(ErrorKind::refused, std::move(refusals));
    return std::make_unique<SimProgram>(std::move(function), chip_, findings, pool_);
  }

  Buffer allocate(const Layout& layout) override { return Buffer::allocate(layout); }
  bool accepts(const Buffer& buffer) const override { return static_cast<bool>(buffer); }

 private:
  const engine::Chip& chip_;
  ThreadPool& pool_;
};

}  // namespace

std::unique_ptr<Driver> make_sim_driver(std::string_view chip, int threads) {
  return std::make_unique<SimDriver>(engine::find_chip(chip), threads);
}

}  // namespace milane::devices

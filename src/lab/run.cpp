#include "milane/run.h"

#include <algorithm>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/stopwatch.h"
#include "engine/compiled_folder.h"
#include "formats/numpy.h"
#include "formats/read.h"
#include "lab/inputs.h"
#include "lab/trace_file.h"
#include "runtime/ports.h"

namespace milane {
namespace {

struct Prepared {
  Model model;
  NamedTensors inputs;
  std::vector<Diagnostic> warnings;
};

NamedTensors inputs_for(const std::vector<Port>& ports, const mil::Function* function,
                        const RunOptions& options) {
  std::vector<Tensor> tensors = runtime::convert_inputs(
      ports, options.inputs.empty() ? lab::seeded_inputs(ports, function)
                                    : lab::read_inputs(options.inputs, ports));
  NamedTensors inputs;
  for (std::size_t i = 0; i < ports.size(); ++i) inputs[ports[i].name] = std::move(tensors[i]);
  return inputs;
}

/// The inputs come first: a mistake in them is reported before a long compile, and a flexible
/// model is compiled for their shapes alone.
Prepared prepare(const fs::path& path, const RunOptions& options) {
  const bool is_compiled = engine::is_compiled_folder(path);
  formats::Reading reading = is_compiled ? formats::Reading() : formats::read_model(path);
  const Program program = is_compiled ? engine::load_program(path) : reading.program();
  std::erase_if(reading.diagnostics,
                [](const Diagnostic& each) { return each.level != Level::warning; });
  const mil::Function& function = *program.module().function(options.model.function);
  const std::vector<Port> ports = mil::input_ports(function);
  NamedTensors inputs = inputs_for(ports, &function, options);
  ModelOptions model = options.model;
  for (const Port& port : ports)
    if (!is_static(port.shape)) model.shapes[port.name] = inputs.at(port.name).shape();
  return {is_compiled ? Model::load(path, model) : Model(program, model), std::move(inputs),
          std::move(reading.diagnostics)};
}

void check_output_path(const fs::path& path, const std::vector<Port>& outputs) {
  for (const char* other : {".csv", ".json", ".txt", ".png", ".jpg", ".wav", ".safetensors"})
    if (extension_of(path) == other) fail("outputs are written as .npz or .npy, not as {}", other);
  if (extension_of(path) == ".npy" && outputs.size() != 1)
    fail("the model has {} outputs, and an .npy file holds one; use .npz", outputs.size());
}

void write_outputs(const fs::path& path, const RunResult& result) {
  if (extension_of(path) == ".npy") return formats::write_npy(path, result.outputs.begin()->second);
  formats::write_npz(path, result.outputs);
}

}  // namespace

RunResult run(const std::filesystem::path& model, const RunOptions& options) {
  if (options.repeat < 1) fail("the number of runs must be at least 1, not {}", options.repeat);
  for (const fs::path& written : {options.output, options.trace}) {
    lab::protect_sources(written, {model.string()});
    lab::protect_sources(written, options.inputs);
  }
  const Stopwatch loading;
  const Prepared prepared = prepare(model, options);
  const State state = prepared.model.make_state();
  RunResult result{.device = prepared.model.device(),
                   .seeded = options.inputs.empty() && !prepared.inputs.empty(),
                   .ports = prepared.model.outputs(),
                   .warnings = prepared.warnings,
                   .load_ms = loading.milliseconds()};
  check_output_path(options.output, result.ports);

  std::vector<TraceEvent> trace;
  const Stopwatch running;
  for (int i = 0; i < options.repeat; ++i) {
    poll_interrupt();
    std::vector<TraceEvent> events;
    const double start_us = running.microseconds();
    result.outputs =
        prepared.model.predict(prepared.inputs, state, options.trace.empty() ? nullptr : &events);
    result.run_ms.push_back((running.microseconds() - start_us) / 1e3);
    for (TraceEvent& event : events) {
      event.start_us += start_us;
      trace.push_back(std::move(event));
    }
  }
  result.placement = prepared.model.placement();
  if (!options.output.empty()) write_outputs(options.output, result);
  if (!options.trace.empty()) lab::write_trace(options.trace, trace);
  return result;
}

}  // namespace milane

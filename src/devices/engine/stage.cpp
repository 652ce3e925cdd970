#include "devices/engine/stage.h"

#include <algorithm>

#include "base/fail.h"
#include "devices/cpu/cpu.h"
#include "devices/engine/narrow.h"
#include "engine/rules/rules.h"
#include "formats/write.h"

namespace milane::devices {
namespace {

std::vector<StagePort> host_ports(const std::vector<Port>& ports,
                                  const std::vector<std::string>& tensors) {
  std::vector<StagePort> result;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    result.push_back({tensors.at(i), ports[i]});
    if (fits_a_buffer(ports[i]))
      result.back().layout = Layout::packed(ports[i].dtype, ports[i].shape);
  }
  return result;
}

// The compiler orders ports as it likes, and may drop an input that nothing reads.
std::vector<StagePort> engine_ports(const std::vector<DriverPort>& reported,
                                    const std::vector<std::string>& printed,
                                    const std::vector<Port>& ports,
                                    const std::vector<std::string>& tensors) {
  std::vector<StagePort> result;
  for (const DriverPort& port : reported) {
    const std::size_t i = std::ranges::find(printed, port.name) - printed.begin();
    if (i == printed.size())
      fail_device("the compiled program has an unknown port '{}'", port.name);
    if (element_count(port.layout.shape) != element_count(ports[i].shape)) {
      fail_device("the compiled program gives '{}' the shape {}, not {}", port.name,
                  to_string(port.layout.shape), to_string(ports[i].shape));
    }
    result.push_back({tensors.at(i), ports[i], port.layout});
  }
  return result;
}

// A refusal that comes with no diagnostics is Apple's. Unless our rules explain it, narrow it down.
std::unique_ptr<LoadedProgram> load_or_narrow(const ProgramSource& source,
                                              const mil::Function& function, Driver& driver,
                                              bool as_is) {
  std::optional<Error> refusal;
  try {
    return driver.load(source);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::refused || !error.diagnostics().empty()) throw;
    const auto findings = engine::find_faults(function, engine::find_chip(driver.chip()));
    if (std::ranges::any_of(findings, &engine::Finding::refuses)) throw;
    refusal = error;
  }
  throw narrow_refusal(function, driver, *refusal, as_is ? ErrorKind::refused : ErrorKind::device);
}

}  // namespace

bool fits_a_buffer(const Port& port) { return is_static(port.shape) && bits_of(port.dtype) >= 8; }

Stage::Stage(const engine::Segment& segment, Driver& driver, const ModelOptions& options,
             const std::shared_ptr<runtime::Tally>& tally)
    : name(segment.function->name) {
  const std::vector<Port> in = mil::input_ports(*segment.function);
  const std::vector<Port> out = mil::output_ports(*segment.function);
  if (!segment.on_engine) {
    cpu = make_cpu_device()->compile(segment.function, options, tally);
    inputs = host_ports(in, segment.inputs);
    outputs = host_ports(out, segment.outputs);
    return;
  }
  formats::Emitted emitted = formats::emit_for_engine(*segment.function);
  ++tally->compiles;
  program = load_or_narrow({std::move(emitted.text), std::move(emitted.weights)}, *segment.function,
                           driver, options.as_is);
  inputs = engine_ports(program->inputs(), emitted.inputs, in, segment.inputs);
  outputs = engine_ports(program->outputs(), emitted.outputs, out, segment.outputs);
  if (outputs.size() != out.size()) {
    fail_device("the compiled program has {} outputs, not {}", outputs.size(), out.size());
  }
}

}  // namespace milane::devices

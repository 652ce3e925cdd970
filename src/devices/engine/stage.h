#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "devices/engine/driver.h"
#include "engine/plan.h"
#include "runtime/device.h"

namespace milane::devices {

/// A port of a loaded segment.
struct StagePort {
  std::string tensor;  ///< Of the plan.
  Port port;           ///< As the segment declares it.
  /// As the segment wants it. None where no buffer can hold the port: strings, and shapes that
  /// depend on the data.
  std::optional<Layout> layout;
  /// For when nothing that is bound fits. Made on demand, and shared by all bindings.
  Buffer spare;
};

/// A segment, loaded on the engine or on the CPU.
struct Stage {
  Stage(const engine::Segment& segment, Driver& driver, const ModelOptions& options,
        const std::shared_ptr<runtime::Tally>& tally);

  std::string name;
  std::unique_ptr<LoadedProgram> program;    ///< On the engine,
  std::unique_ptr<runtime::Executable> cpu;  ///< or else on the CPU.
  std::vector<StagePort> inputs;             ///< In the order in which they are bound.
  std::vector<StagePort> outputs;
};

/// Whether a buffer can hold the port.
bool fits_a_buffer(const Port& port);

}  // namespace milane::devices

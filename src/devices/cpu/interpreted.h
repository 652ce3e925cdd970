#pragma once

#include <memory>

#include "interpreter/interpreter.h"
#include "runtime/device.h"

namespace milane::devices {

/// Runs any function op by op. It allocates as it goes, and copies to and from bound buffers.
std::unique_ptr<runtime::Executable> make_interpreted(mil::FunctionPtr function,
                                                      std::shared_ptr<runtime::Tally> tally,
                                                      interpreter::Hooks hooks = {});

/// One segment, on the CPU.
Placement placement_on_cpu(const mil::Function& function);

/// Packed host memory for a port. Throws if its shape is not static.
Buffer host_buffer_for(const Port& port);

}  // namespace milane::devices

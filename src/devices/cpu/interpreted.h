#pragma once

#include <memory>

#include "interpreter/interpreter.h"
#include "runtime/device.h"

namespace milane::devices {

/// A compiled first part of a function. It takes the same inputs, and what it returns are the last
/// parameters of the part that is interpreted.
struct Prelude {
  std::unique_ptr<runtime::Executable> executable;
  std::size_t results = 0;
  Placement placement;  ///< Of both parts.
};

/// Runs any function op by op. It allocates as it goes, and copies to and from bound buffers.
std::unique_ptr<runtime::Executable> make_interpreted(mil::FunctionPtr function,
                                                      std::shared_ptr<runtime::Tally> tally,
                                                      interpreter::Hooks hooks = {},
                                                      Prelude prelude = {});

/// One segment, on the CPU.
Placement placement_on_cpu(const mil::Function& function);

/// Packed host memory for a port. Throws if its shape is not static.
Buffer host_buffer_for(const Port& port);

}  // namespace milane::devices

#pragma once

// What a function asks of the engine, apart from how fast any chip is.

#include <vector>

#include "engine/cost/cost.h"

namespace milane::engine {

/// An op, with those that fuse into it.
struct Task {
  const mil::Op* op = nullptr;
  double product_flops = 0;
  double element_passes = 0;  ///< Elements that go through the vector unit.
  bool is_int8 = false;
  bool is_conv3 = false;
  double weight_bytes = 0;      ///< Those that no earlier task has read.
  double activation_bytes = 0;  ///< To and from DRAM.
  // The bytes of the two factors, in each of `batches` independent products. The first counts
  // only where it is too large to stay on the chip.
  double first_factor = 0;
  double second_factor = 0;
  double batches = 1;
};

struct Work {
  std::vector<Task> tasks;
  double port_bytes = 0;
  double flops = 0;
};

Work work_of(const mil::Function& function, const Chip& chip);

/// The tasks' ops are not read, so the function need not outlive its work.
Cost price(const Work& work, const CostParameters& parameters);

}  // namespace milane::engine

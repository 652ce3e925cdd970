#pragma once

#include <cstdint>

#include "milane/export.h"
#include "milane/tensor.h"

namespace milane {

/// All that an optimizer remembers. Save it and put it back to resume exactly.
struct OptimizerState {
  std::int64_t steps = 0;
  /// By parameter, in fp32. Each appears, as zeros, on its parameter's first step.
  NamedTensors first_moments;
  NamedTensors second_moments;
};

// `step` updates each fp32 parameter in place, and so every tensor that shares its storage. The
// gradient of "w" is "w_grad" or else "w", of any float type, so the outputs of a `grad` program
// can be passed as they are. It returns the norm of all gradients, before clipping; if that is not
// finite it changes nothing. The result does not depend on the number of threads.

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;
  double clip = 0;  ///< The largest norm of all gradients together; 0 for no limit.
  int threads = 0;  ///< 0 for one a core.
};

/// PyTorch's AdamW, in one pass over the memory.
struct MILANE_API AdamW {
  AdamWOptions options;  ///< May change between steps, as for a schedule.
  OptimizerState state;

  double step(NamedTensors& parameters, const NamedTensors& gradients);
};

struct SgdOptions {
  double lr = 1e-2;
  double momentum = 0;
  double weight_decay = 0;
  double clip = 0;  ///< The largest norm of all gradients together; 0 for no limit.
  int threads = 0;  ///< 0 for one a core.
};

/// PyTorch's SGD.
struct MILANE_API Sgd {
  SgdOptions options;  ///< May change between steps, as for a schedule.
  OptimizerState state;

  double step(NamedTensors& parameters, const NamedTensors& gradients);
};

}  // namespace milane

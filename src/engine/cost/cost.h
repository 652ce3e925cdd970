#pragma once

// The cost model: a toll for each program, and a roofline for each op. All of it is an estimate.
// It reads shapes only.

#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/chip.h"
#include "mil/ir.h"

namespace milane::engine {

/// The arithmetic of an op on any device: two for a multiply-add, about one for each element of
/// other arithmetic, none for moving data. An unknown axis counts as 1.
double flops_of(const mil::Op& op);

struct CostParameters {
  double dispatch_ms = 0;      ///< Of an evaluation that does nothing.
  double peak_tflops = 0;      ///< In fp16.
  double weight_gbps = 0;      ///< Streaming weights from DRAM.
  double activation_gbps = 0;  ///< Ports, and tensors too large to stay on the chip.
  double copy_gbps = 0;        ///< The host filling and reading the ports.
  double tile_mb = 0;          ///< The activations that one pass over a large weight serves.
  double int8_gain = 1;        ///< Of the rate, where both operands are int8.
  double conv3_gain = 1;       ///< Of the rate, for a 3x3 `conv` of stride 1.
};

/// As fitted to published timings by tools/fit_cost.py.
CostParameters fitted_parameters(const Chip& chip);

enum class Bound : std::uint8_t { dispatch, compute, weights, activations };
std::string_view name_of(Bound bound);

struct OpCost {
  const mil::Op* op = nullptr;
  double ms = 0;
  Bound bound = Bound::compute;
};

struct Cost {
  double latency_ms = 0;  ///< With the buffers already filled.
  double copies_ms = 0;   ///< To fill and read them.
  Bound bound = Bound::dispatch;
  double flops = 0;
  double weight_bytes = 0;  ///< Constants that share a record count once.
  double activation_bytes = 0;
  std::vector<OpCost> ops;  ///< Those that are tasks of their own, in order.
};

/// One evaluation of a function that runs wholly on the engine, as written. To choose between two
/// forms of a function, compare their `latency_ms`.
Cost estimate_cost(const mil::Function& function, const Chip& chip,
                   const CostParameters& parameters);
Cost estimate_cost(const mil::Function& function, const Chip& chip);

}  // namespace milane::engine

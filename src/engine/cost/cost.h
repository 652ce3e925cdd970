#pragma once

// The cost model: a toll for each program, and a roofline for each op. All of it is an estimate.
// It reads shapes only.

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/chip.h"
#include "mil/ir.h"

namespace milane::engine {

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

inline constexpr std::array<std::pair<std::string_view, double CostParameters::*>, 8> kCostFields{{
    {"dispatch_ms", &CostParameters::dispatch_ms},
    {"peak_tflops", &CostParameters::peak_tflops},
    {"weight_gbps", &CostParameters::weight_gbps},
    {"activation_gbps", &CostParameters::activation_gbps},
    {"copy_gbps", &CostParameters::copy_gbps},
    {"tile_mb", &CostParameters::tile_mb},
    {"int8_gain", &CostParameters::int8_gain},
    {"conv3_gain", &CostParameters::conv3_gain},
}};

/// From the published rates of M1 and M5 alone, and between them for other chips.
CostParameters published_parameters(const Chip& chip);
/// Those, as tools/fit_cost.py fitted them to published timings.
CostParameters fitted_parameters(const Chip& chip);
/// How many of the timings were of this very chip.
int fitted_timings(const Chip& chip);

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

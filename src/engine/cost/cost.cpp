#include "engine/cost/cost.h"

#include <algorithm>
#include <cmath>

#include "engine/cost/work.h"

namespace milane::engine {
namespace {

// No published timing fixes these two, so they are assumed, as times at the array's peak rate.
constexpr double kFlopsPerElementPass = 128;  // 64 lanes against 4096 multiply-adds a cycle.
constexpr double kFlopsPerTask = 2e6;         // About 0.1 microseconds to start one.

/// The second factor, less what a tile keeps, is read again for each further tile of the first.
double reread_bytes(const Task& task, double tile_bytes) {
  return task.batches * std::max(task.first_factor / tile_bytes - 1, 0.0) *
         std::max(task.second_factor - tile_bytes, 0.0);
}

OpCost price_task(const Task& task, const CostParameters& chip) {
  const double gain = (task.is_int8 ? chip.int8_gain : 1) * (task.is_conv3 ? chip.conv3_gain : 1);
  const double flops_per_ms = chip.peak_tflops * 1e9;
  const double compute =
      (task.product_flops / gain + task.element_passes * kFlopsPerElementPass) / flops_per_ms;
  const double weights =
      (task.weight_bytes + reread_bytes(task, chip.tile_mb * 1e6)) / (chip.weight_gbps * 1e6);
  const double activations = task.activation_bytes / (chip.activation_gbps * 1e6);
  // Transfers overlap the arithmetic, but not each other.
  const Bound bound = compute >= weights + activations ? Bound::compute
                      : weights >= activations         ? Bound::weights
                                                       : Bound::activations;
  return {task.op, std::max(compute, weights + activations) + kFlopsPerTask / flops_per_ms, bound};
}

}  // namespace

std::string_view name_of(Bound bound) {
  constexpr std::array kNames = {"dispatch", "compute", "weights", "activations"};
  return kNames.at(static_cast<std::size_t>(bound));
}

// Chapters 9, 12 and 18 of github.com/sbryngelson/ane-guide, whose M5 is a Pro.
CostParameters published_parameters(const Chip& chip) {
  const int step = std::min(chip.generation, 5) - 1;
  const auto between = [&](double m1, double m5) { return m1 * std::pow(m5 / m1, step / 4.0); };
  // A base chip is taken to stream at half of Apple's figure for its memory, or as M1 does.
  constexpr std::array kBaseMemoryGbps = {68.0, 100.0, 100.0, 120.0, 153.0};
  const double weights =
      chip.wide_memory ? between(51, 145) : std::max(51.0, kBaseMemoryGbps.at(step) / 2);
  return {.dispatch_ms = between(0.23, 0.11),
          .peak_tflops = between(12, 19.6),
          .weight_gbps = weights,
          .activation_gbps = weights * 85 / 51,
          .copy_gbps = between(10, 24),
          .tile_mb = 1,
          .int8_gain = chip.generation >= 4 ? 2.0 : 1.0};
}

Cost price(const Work& work, const CostParameters& parameters) {
  Cost cost{.latency_ms = parameters.dispatch_ms,
            .copies_ms = work.port_bytes / (parameters.copy_gbps * 1e6),
            .flops = work.flops};
  std::array<double, 4> by_bound{parameters.dispatch_ms};
  cost.ops.reserve(work.tasks.size());
  for (const Task& task : work.tasks) {
    const OpCost& op = cost.ops.emplace_back(price_task(task, parameters));
    cost.latency_ms += op.ms;
    by_bound.at(static_cast<std::size_t>(op.bound)) += op.ms;
    cost.weight_bytes += task.weight_bytes;
    cost.activation_bytes += task.activation_bytes;
  }
  cost.bound = static_cast<Bound>(std::ranges::max_element(by_bound) - by_bound.begin());
  return cost;
}

Cost estimate_cost(const mil::Function& function, const Chip& chip,
                   const CostParameters& parameters) {
  return price(work_of(function, chip), parameters);
}

Cost estimate_cost(const mil::Function& function, const Chip& chip) {
  return estimate_cost(function, chip, fitted_parameters(chip));
}

}  // namespace milane::engine

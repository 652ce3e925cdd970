#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "engine/chip.h"
#include "engine/cost/workload.h"
#include "milane/bench.h"
#include "milane/model.h"

namespace milane::lab {

class Rig;

struct ExperimentDefinition {
  std::string_view name;
  std::string_view title;
  std::string_view x_label;
  std::string_view y_label;
  void (*run)(Rig& rig) = nullptr;
  /// The cost model has nothing to say of it, so `sim` leaves it out.
  bool needs_device = false;
  /// It calls Apple's frameworks, and if they fail it, the other experiments still count.
  bool needs_mac = false;
};

std::span<const ExperimentDefinition> all_experiments();

/// The median time of `action`, run until the figure is steady.
double median_ms(FunctionRef<void()> action);

/// What an experiment times its programs with, and where it puts its points.
class Rig {
 public:
  /// What to plot of a timing.
  using Measure = double (*)(const BenchResult::Timing&);

  explicit Rig(const BenchOptions& options);

  /// Null on `cpu`.
  const engine::Chip* chip() const { return chip_; }
  /// On the device, as written.
  Model load(const Program& program, bool cache = false) const;
  /// Buffers for every port, the inputs holding seeded data.
  static Binding bind(const Model& model);

  /// Times the workload, or on `sim` estimates it, and plots that. One that is too large for the
  /// device, or that it refuses, gets a remark instead.
  void plot(std::string_view series, double x, const engine::Workload& workload, Measure measure);
  void plot(std::string_view series, double x, double y, bool is_published = false);
  void remark(std::string text);

  void run(const ExperimentDefinition& experiment);
  BenchResult take_result() { return std::move(result_); }

 private:
  std::optional<BenchResult::Timing> time(const engine::Workload& workload);
  double measure_ms(const engine::Workload& workload) const;

  const BenchOptions& options_;
  const engine::Chip* chip_ = nullptr;
  double best_flops_per_ms_ = 0;
  BenchResult result_;
};

}  // namespace milane::lab

#include "milane/estimate.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "engine/compiled_folder.h"
#include "engine/cost/calibrate.h"
#include "engine/lowering/lower.h"
#include "engine/rules/match.h"
#include "engine/rules/rules.h"
#include "mil/flops.h"

namespace milane {
namespace {

using engine::Bound;

// Assumed for a CPU segment on any chip: it is rarely more than a lookup or a conversion.
constexpr double kHostFlopsPerMs = 100e6;
constexpr double kHostBytesPerMs = 20e6;

double bytes_of_tensor(DType dtype, const Shape& shape) {
  return engine::elements_in(shape) * bits_of(dtype) / 8;
}

/// Only the results are counted as traffic, since a lookup reads little of its table.
engine::Cost host_cost(const mil::Function& function, const engine::CostParameters& parameters) {
  engine::Cost cost{.bound = Bound::activations};
  double compute_ms = 0;
  mil::for_each_op(function.body, [&](const mil::Op& op) {
    if (op.results.empty() || mil::is_weight(op.result())) return;
    const double compute = mil::flops(op) / kHostFlopsPerMs;
    const double traffic =
        2 * bytes_of_tensor(op.result().dtype(), op.result().shape()) / kHostBytesPerMs;
    cost.ops.push_back(
        {&op, std::max(compute, traffic), compute > traffic ? Bound::compute : Bound::activations});
    cost.latency_ms += cost.ops.back().ms;
    cost.flops += mil::flops(op);
    compute_ms += compute > traffic ? compute : 0;
  });
  // Its tensors cross to and from the engine's buffers.
  for (const auto* ports : {&function.body.inputs, &function.body.outputs}) {
    for (const mil::Value* port : *ports)
      cost.latency_ms +=
          bytes_of_tensor(port->dtype(), port->shape()) / (parameters.copy_gbps * 1e6);
  }
  if (2 * compute_ms > cost.latency_ms) cost.bound = Bound::compute;
  return cost;
}

/// Adds up the segments of one estimate.
class Estimator {
 public:
  Estimator(const engine::Chip& chip, const EstimateOptions& options) : chip_(chip) {
    result_.target = chip.name;
    choose_parameters(options);
    for (const auto& [name, field] : engine::kCostFields)
      result_.parameters.emplace_back(name, parameters_.*field);
  }

  Estimate of_function(const mil::Function& function) {
    result_.as_written = true;
    add_segment(function, true);
    return finish(mil::input_ports(function), mil::output_ports(function));
  }

  Estimate of_plan(const engine::Plan& plan) {
    for (const engine::Segment& segment : plan.segments)
      add_segment(*segment.function, segment.on_engine);
    return finish(plan.inputs, plan.outputs);
  }

 private:
  void choose_parameters(const EstimateOptions& options) {
    const engine::ParametersOf prior =
        options.from_published ? engine::published_parameters : engine::fitted_parameters;
    if (options.calibration.empty()) {
      parameters_ = prior(chip_);
      result_.timings = options.from_published ? 0 : engine::fitted_timings(chip_);
      result_.basis = result_.timings > 0
                          ? fmt::format("Fitted to {} of this chip.",
                                        plural(result_.timings, "published timing"))
                          : "Inferred from other chips' published figures; none is of this chip.";
      return;
    }
    const std::string file = options.calibration.string();
    const engine::Calibration fit = engine::calibrate(
        chip_, engine::parse_timings(read_text(options.calibration), file), prior, file);
    parameters_ = fit.parameters;
    result_.timings = fit.own_timings;
    result_.basis =
        fmt::format("Fitted to {} of {}, {} of this chip, with a median error of {:.1f}% on them.",
                    plural(fit.timings, "timing"), file, fit.own_timings, 100 * fit.median_error);
  }

  void add_segment(const mil::Function& function, bool on_engine) {
    const engine::Cost cost = on_engine ? engine::estimate_cost(function, chip_, parameters_)
                                        : host_cost(function, parameters_);
    Estimate::Segment segment{on_engine, cost.latency_ms, std::string(name_of(cost.bound)),
                              cost.flops, cost.weight_bytes};
    if (on_engine) by_bound_[Bound::dispatch] += parameters_.dispatch_ms;
    for (const engine::OpCost& op : cost.ops) {
      segment.ops.push_back(
          {op.op->name(), op.op->kind, op.op->location, op.ms, std::string(name_of(op.bound))});
      by_bound_[op.bound] += op.ms;
      if (on_engine && engine::is_listed(op.op->kind, engine::kProducts)) product_ms_ += op.ms;
    }
    result_.latency_ms += cost.latency_ms;
    result_.segments.push_back(std::move(segment));
  }

  /// The likely range reaches this factor either way. Products are what the timings are of; the
  /// dispatch varies from run to run; and the rates of all else are assumed.
  double spread() {
    const double dispatch_ms = by_bound_[Bound::dispatch];
    const double other_ms = result_.latency_ms - product_ms_ - dispatch_ms;
    const double factor =
        (1.25 * product_ms_ + 1.5 * dispatch_ms + 2.5 * other_ms) / result_.latency_ms;
    return result_.timings > 0 ? factor : 1.3 * factor;
  }

  Estimate finish(const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
    double bytes = 0;
    for (const auto* ports : {&inputs, &outputs})
      for (const Port& port : *ports) bytes += bytes_of_tensor(port.dtype, port.shape);
    result_.with_copies_ms = result_.latency_ms + bytes / (parameters_.copy_gbps * 1e6);
    const double factor = result_.latency_ms > 0 ? spread() : 1;
    result_.low_ms = result_.latency_ms / factor;
    result_.high_ms = result_.latency_ms * factor;
    result_.bound = name_of(
        std::ranges::max_element(by_bound_, {}, &std::pair<const Bound, double>::second)->first);
    return std::move(result_);
  }

  const engine::Chip& chip_;
  engine::CostParameters parameters_;
  Estimate result_;
  std::map<Bound, double> by_bound_{{Bound::dispatch, 0}};
  double product_ms_ = 0;
};

/// Whether the engine takes the whole function, and computes it rightly, as it stands.
bool is_legal(const mil::Function& function, const engine::Chip& chip) {
  return std::ranges::none_of(engine::find_faults(function, chip),
                              [](const engine::Finding& finding) {
                                return finding.level == Level::error ||
                                       (finding.level == Level::warning && finding.rule->is_local);
                              });
}

}  // namespace

Estimate estimate(const Program& program, const EstimateOptions& options) {
  const engine::Chip& chip = engine::find_chip(options.target.empty() ? "m4" : options.target);
  const mil::Function& function = *program.module().function(options.function);
  Estimator estimator(chip, options);
  if (options.shapes.empty() && is_legal(function, chip)) return estimator.of_function(function);
  return estimator.of_plan(engine::lower(function, chip, {.shapes = options.shapes}));
}

Estimate estimate(const std::filesystem::path& model, const EstimateOptions& options) {
  if (!engine::is_compiled_folder(model))
    return estimate(Program::load(model, {.require_weights = false}), options);
  if (!options.shapes.empty()) fail("shapes are for the source model, not for a compiled folder");
  const engine::Plan plan = engine::read_compiled_folder(model, {.require_weights = false});
  const engine::Chip& chip = engine::find_chip(options.target.empty() ? plan.chip : options.target);
  return Estimator(chip, options).of_plan(plan);
}

}  // namespace milane

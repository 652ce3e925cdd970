// `milane train --dry-run`.

#include <algorithm>

#include "engine/cost/cost.h"
#include "engine/lowering/lower.h"
#include "mil/flops.h"
#include "milane/train.h"
#include "train/network/variables.h"
#include "train/settings.h"
#include "train/source.h"

namespace milane {
namespace {

// The host's work for each logit, and for each trained weight in a pass and in an update.
constexpr double kFlopsPerLogit = 5;
constexpr double kBytesPerLogit = 4;
constexpr double kFlopsPerGradient = 2;
constexpr double kBytesPerGradient = 6;
constexpr double kFlopsPerUpdate = 14;
constexpr double kBytesPerUpdate = 38;  // The norm, AdamW, and the engine's fp16 copy.
// Assumed for the CPU's products, which on a Mac go to Accelerate.
constexpr double kHostProductFlopsPerMs = 500e6;

double count_weights(const std::vector<nn::Parameter>& parameters) {
  double count = 0;
  for (const nn::Parameter& each : parameters)
    count += static_cast<double>(element_count(each.shape));
  return count;
}

double output_bytes(const mil::Function& function) {
  double bytes = 0;
  for (const mil::Value* output : function.body.outputs)
    bytes += static_cast<double>(byte_count(output->dtype(), output->shape()));
  return bytes;
}

class StepTally {
 public:
  StepTally(const engine::Chip& chip, TrainPlan& plan) : chip_(chip), plan_(plan) {}

  void add_part(const training::Part& part, std::int64_t stages, std::int64_t passes) {
    const auto runs = static_cast<double>(stages * passes);
    for (const auto& pass : {part.forward.function, part.backward.function}) {
      for (const engine::Segment& segment : engine::lower(*pass, chip_).segments) {
        const double flops = runs * mil::flops(*segment.function);
        if (!segment.on_engine) {
          add_host_products(flops);
          continue;
        }
        ++plan_.programs;
        plan_.dispatches += stages * passes;
        plan_.flops += flops;
        engine_flops += flops;
        plan_.engine_ms += runs * engine::estimate_cost(*segment.function, chip_).latency_ms;
      }
    }
    const auto sets = static_cast<double>(std::min<std::int64_t>(stages, 2));
    plan_.device_bytes += static_cast<double>(stages) * output_bytes(*part.forward.function) +
                          sets * output_bytes(*part.backward.function);
    if (!part.weight_gradients) return;
    const double flops = runs * mil::flops(*part.weight_gradients);
    add_host_products(flops);
    overlapped_ms += flops / kHostProductFlopsPerMs;
    plan_.host_bytes += sets * output_bytes(*part.weight_gradients);
  }

  /// The host is taken to stream memory as fast as the engine streams weights.
  void add_host_pass(double elements, double flops, double bytes) {
    plan_.flops += elements * flops;
    plan_.host_ms += elements * bytes / (engine::fitted_parameters(chip_).weight_gbps * 1e6);
  }

  double engine_flops = 0;
  double overlapped_ms = 0;

 private:
  void add_host_products(double flops) {
    plan_.flops += flops;
    plan_.host_ms += flops / kHostProductFlopsPerMs;
  }

  const engine::Chip& chip_;
  TrainPlan& plan_;
};

}  // namespace

TrainPlan plan_training(const std::string& model, const TrainOptions& options,
                        const std::string& target) {
  training::check_settings(options);
  const engine::Chip& chip = engine::find_chip(target);
  const nn::Config config = training::open_source(model, options, false).checkpoint.config;
  const training::Design design = training::design_for(config, options, true);
  const double all = count_weights(nn::parameters(config));
  const double trained = count_weights(training::trained_parameters(config, options.lora));

  TrainPlan plan{.target = chip.name,
                 .parameters = static_cast<std::int64_t>(all),
                 .trained_parameters = static_cast<std::int64_t>(trained),
                 .host_bytes = 4 * sizeof(float) * trained,
                 .device_bytes = sizeof(Half) * (options.lora > 0 ? all + trained : all)};
  StepTally tally(chip, plan);
  tally.add_part(training::layer_part(design), config.layers, options.accumulate);
  tally.add_part(training::head_part(design), 1, options.accumulate);
  plan.tokens = element_count({design.batch, design.seq, options.accumulate});
  tally.add_host_pass(static_cast<double>(plan.tokens) * static_cast<double>(config.vocabulary),
                      kFlopsPerLogit, kBytesPerLogit);
  tally.add_host_pass(trained * static_cast<double>(options.accumulate), kFlopsPerGradient,
                      kBytesPerGradient);
  tally.add_host_pass(trained, kFlopsPerUpdate, kBytesPerUpdate);
  plan.engine_share = tally.engine_flops / plan.flops;
  // Only the backward passes, about half of the engine's time, have products to overlap with.
  plan.step_ms = plan.engine_ms + plan.host_ms - std::min(tally.overlapped_ms, plan.engine_ms / 2);
  return plan;
}

}  // namespace milane

#include "train/trainer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/file.h"
#include "base/stopwatch.h"

namespace milane::training {
namespace {

void copy_saved(const NamedTensors& saved, const std::string& name, Tensor& target) {
  const auto found = saved.find(name);
  if (found == saved.end() || found->second.shape() != target.shape() ||
      found->second.dtype() != DType::fp32) {
    fail("the training state has no fp32 '{}' of shape {}", name, to_string(target.shape()));
  }
  std::ranges::copy(found->second.bytes(), target.mutable_bytes().begin());
  release_pages(found->second);
}

}  // namespace

double learning_rate(const TrainOptions& options, std::int64_t step) {
  if (step <= options.warmup)
    return options.lr * static_cast<double>(step) / static_cast<double>(options.warmup);
  if (options.schedule == "constant") return options.lr;
  const double progress =
      static_cast<double>(step - options.warmup - 1) /
      static_cast<double>(std::max<std::int64_t>(options.steps - options.warmup - 1, 1));
  return options.lr * (0.55 + 0.45 * std::cos(std::numbers::pi * progress));
}

Trainer::Trainer(const nn::Checkpoint& start, const TrainOptions& options, Ranks& ranks)
    : options_(options),
      ranks_(ranks),
      design_(design_for(start.config, options, options.device != "cpu")),
      variables_(
          make_variables(start, options.lora, options.seed, ThreadPool::shared(options.threads))),
      network_(design_, {.device = options.device, .threads = options.threads},
               options.accumulate > 1, variables_),
      optimizer_{{.beta1 = options.beta1,
                  .beta2 = options.beta2,
                  .weight_decay = options.weight_decay,
                  .clip = options.clip,
                  .threads = options.threads}} {}

TrainStep Trainer::step(const Corpus& data) {
  const Stopwatch clock;
  TrainStep report{.step = steps() + 1, .lr = learning_rate(options_, steps() + 1)};
  const std::int64_t samples_a_pass = design_.batch * ranks_.size();
  const std::int64_t samples_a_step = checked_multiply(samples_a_pass, options_.accumulate);
  const double weight = 1 / static_cast<double>(checked_multiply(samples_a_step, design_.seq));

  double loss = 0;
  for (std::int64_t pass = 0; pass < options_.accumulate; ++pass) {
    // Numbered so that batch, passes and ranks can be traded for each other.
    const std::int64_t first = checked_multiply(steps(), samples_a_step) + pass * samples_a_pass +
                               ranks_.rank() * design_.batch;
    nn::Tokens samples;
    for (std::int64_t i = 0; i < design_.batch; ++i)
      data.add_random(options_.seed, first + i, samples);
    Network::Share share{.weight = static_cast<float>(weight), .adds = pass > 0};
    if (pass + 1 == options_.accumulate)
      share.on_gradient = [this](const Tensor& gradient) { ranks_.start_sum(gradient); };
    loss += network_.differentiate(samples, share);
  }
  report.loss = ranks_.sum(loss) * weight;
  if (!std::isfinite(report.loss))
    fail("the loss is not finite ({}). If the run has diverged, lower --lr", report.loss);

  optimizer_.options.lr = report.lr;
  report.grad_norm = optimizer_.step(variables_.trained, variables_.gradients);
  if (!std::isfinite(report.grad_norm))
    fail("the gradient of the loss is not finite. If the run has diverged, lower --lr");
  network_.upload_weights();
  report.step_ms = clock.milliseconds();
  return report;
}

double Trainer::validate(const Corpus& data) {
  const std::vector<std::int32_t> scales = network_.scales();
  const std::int64_t count = std::min(options_.val_samples, data.windows());
  double loss = 0;
  for (std::int64_t first = ranks_.rank() * design_.batch; first < count;
       first += ranks_.size() * design_.batch) {
    nn::Tokens samples;
    for (std::int64_t i = first; i < std::min(first + design_.batch, count); ++i)
      data.add_spread(i, count, samples);
    loss += network_.evaluate(samples);
  }
  network_.set_scales(scales);
  return ranks_.sum(loss) / static_cast<double>(count * design_.seq);
}

TrainingState Trainer::state() {
  const std::vector<std::int32_t> own = network_.scales();
  Tensor scales(DType::int32, {ranks_.size(), std::ssize(own)});
  for (int rank = 0; rank < ranks_.size(); ++rank) {
    const auto row = scales.mutable_values<std::int32_t>().subspan(rank * own.size(), own.size());
    std::ranges::copy(own, row.begin());
    ranks_.broadcast(std::as_writable_bytes(row), rank);
  }
  return {.weights = variables_.trained, .optimizer = optimizer_.state, .scales = scales};
}

void Trainer::restore(const std::optional<TrainingState>& saved) {
  const TrainingState given = saved.value_or(TrainingState());
  optimizer_.state.steps = ranks_.from_first(given.optimizer.steps);
  if (steps() == 0) return;
  const auto fill = [&](const NamedTensors& from, NamedTensors& into) {
    for (const auto& [name, weight] : variables_.trained) {
      Tensor& target = into.try_emplace(name, DType::fp32, weight.shape()).first->second;
      if (saved) copy_saved(from, name, target);
      ranks_.broadcast(target.mutable_bytes());
    }
  };
  fill(given.weights, variables_.trained);
  fill(given.optimizer.first_moments, optimizer_.state.first_moments);
  fill(given.optimizer.second_moments, optimizer_.state.second_moments);
  network_.upload_weights();

  // Scales from another device or number of ranks are found anew in the first step.
  Tensor scales = state().scales;
  if (given.scales.shape() == scales.shape()) scales = given.scales.to(DType::int32).clone();
  ranks_.broadcast(scales.mutable_bytes());
  const std::int64_t row = scales.dim(1);
  network_.set_scales(scales.values<std::int32_t>().subspan(ranks_.rank() * row, row));
}

}  // namespace milane::training

#include "milane/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/fail.h"
#include "base/thread_pool.h"
#include "kernels/simd/rows.h"
#include "kernels/simd/update.h"
#include "milane/grad.h"

namespace milane {
namespace {

namespace simd = kernels::simd;

/// Matches parameters with their gradients, and cuts them into runs for the threads.
class Update {
 public:
  struct Run {
    std::size_t parameter = 0;
    std::int64_t begin = 0;
    std::int64_t count = 0;
  };

  Update(NamedTensors& parameters, const NamedTensors& gradients, int threads)
      : parameters_(parameters), pool_(ThreadPool::shared(threads)) {
    constexpr std::int64_t kRun = 1 << 16;  // Long enough for the prefetcher to get ahead.
    for (auto& [name, value] : parameters) {
      if (value.dtype() != DType::fp32)
        fail("the parameter '{}' is {}; it must be fp32", name, name_of(value.dtype()));
      for (std::int64_t begin = 0; begin < value.size(); begin += kRun)
        runs_.push_back({weights_.size(), begin, std::min(kRun, value.size() - begin)});
      weights_.push_back(value.mutable_values<float>().data());
      gradients_.push_back(gradient_for(name, value, gradients).to(DType::fp32));
    }
  }

  double norm() const {
    std::vector<double> squares(runs_.size());
    pool_.run(std::ssize(runs_), [&](std::int64_t i, int) {
      squares[i] =
          simd::reduce_row(simd::Reduction::sum_of_squares, gradient(runs_[i]), runs_[i].count);
    });
    return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
  }

  /// The start of each parameter's moment, which is made if it is new.
  std::vector<float*> moments(NamedTensors& stored) const {
    std::vector<float*> starts;
    for (const auto& [name, value] : parameters_) {
      Tensor& moment = stored.try_emplace(name, DType::fp32, value.shape()).first->second;
      if (moment.shape() != value.shape()) {
        fail("the optimizer's state for '{}' has the shape {}, not {}", name,
             to_string(moment.shape()), to_string(value.shape()));
      }
      starts.push_back(moment.mutable_values<float>().data());
    }
    return starts;
  }

  void each_run(FunctionRef<void(const Run&)> task) const {
    pool_.run(std::ssize(runs_), [&](std::int64_t i, int) { task(runs_[i]); });
  }
  float* weight(const Run& run) const { return weights_[run.parameter] + run.begin; }
  const float* gradient(const Run& run) const {
    return gradients_[run.parameter].values<float>().data() + run.begin;
  }

 private:
  static const Tensor& gradient_for(const std::string& name, const Tensor& value,
                                    const NamedTensors& gradients) {
    auto found = gradients.find(gradient_name(name));
    if (found == gradients.end()) found = gradients.find(name);
    if (found == gradients.end()) fail("there is no gradient for the parameter '{}'", name);
    // An output of rank 0 may come back with one axis.
    if (found->second.shape() != value.shape() &&
        (value.size() != 1 || found->second.size() != 1)) {
      fail("the gradient of '{}' has the shape {}, not {}", name, to_string(found->second.shape()),
           to_string(value.shape()));
    }
    return found->second;
  }

  NamedTensors& parameters_;
  ThreadPool& pool_;
  std::vector<float*> weights_;
  std::vector<Tensor> gradients_;
  std::vector<Run> runs_;
};

/// What PyTorch's `clip_grad_norm_` multiplies by.
float clipping_scale(double norm, double clip) {
  return static_cast<float>(clip > 0 ? std::min(1.0, clip / (norm + 1e-6)) : 1);
}

void require_setting(std::string_view name, double value, double limit = HUGE_VAL) {
  if (value >= 0 && value < limit) return;
  if (limit == HUGE_VAL) fail("{} is {}; it must be finite, and not negative", name, value);
  fail("{} is {}; it must be at least 0 and below {}", name, value, limit);
}

template <typename Options>
void require_common_settings(const Options& options) {
  require_setting("lr", options.lr);
  require_setting("weight_decay", options.weight_decay);
  require_setting("clip", options.clip);
}

}  // namespace

double AdamW::step(NamedTensors& parameters, const NamedTensors& gradients) {
  require_common_settings(options);
  require_setting("beta1", options.beta1, 1);
  require_setting("beta2", options.beta2, 1);
  require_setting("epsilon", options.epsilon);
  const Update update(parameters, gradients, options.threads);
  const double norm = update.norm();
  if (!std::isfinite(norm)) return norm;
  const std::vector<float*> first = update.moments(state.first_moments);
  const std::vector<float*> second = update.moments(state.second_moments);

  const auto steps = static_cast<double>(++state.steps);
  const simd::AdamStep coefficients{
      .gradient_scale = clipping_scale(norm, options.clip),
      .beta1 = static_cast<float>(options.beta1),
      .beta2 = static_cast<float>(options.beta2),
      .rest1 = static_cast<float>(1 - options.beta1),
      .rest2 = static_cast<float>(1 - options.beta2),
      .decay = static_cast<float>(1 - options.lr * options.weight_decay),
      .rate = static_cast<float>(options.lr / (1 - std::pow(options.beta1, steps))),
      .root_scale = static_cast<float>(1 / std::sqrt(1 - std::pow(options.beta2, steps))),
      .epsilon = static_cast<float>(options.epsilon)};
  update.each_run([&](const Update::Run& run) {
    simd::adam_update(coefficients, update.gradient(run), first[run.parameter] + run.begin,
                      second[run.parameter] + run.begin, update.weight(run), run.count);
  });
  return norm;
}

double Sgd::step(NamedTensors& parameters, const NamedTensors& gradients) {
  require_common_settings(options);
  require_setting("momentum", options.momentum);
  const Update update(parameters, gradients, options.threads);
  const double norm = update.norm();
  if (!std::isfinite(norm)) return norm;
  const auto momentum = static_cast<float>(options.momentum);
  const std::vector<float*> velocities =
      momentum > 0 ? update.moments(state.first_moments) : std::vector<float*>();

  ++state.steps;
  const float scale = clipping_scale(norm, options.clip);
  const auto rate = static_cast<float>(options.lr);
  const auto decay = static_cast<float>(options.weight_decay);
  update.each_run([&](const Update::Run& run) {
    float* weight = update.weight(run);
    if (velocities.empty()) {
      simd::blend(1 - rate * decay, weight, -rate * scale, update.gradient(run), run.count);
      return;
    }
    float* velocity = velocities[run.parameter] + run.begin;
    simd::blend(momentum, velocity, scale, update.gradient(run), run.count);
    if (decay > 0) simd::blend(1, velocity, decay, weight, run.count);
    simd::blend(1, weight, -rate, velocity, run.count);
  });
  return norm;
}

}  // namespace milane

// A robust least-squares fit in logarithms. A chip's parameter is its prior, times a factor that
// its whole generation shares, times one of its own; so a chip with few timings leans on its kin.

#include "engine/cost/calibrate.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "engine/cost/work.h"

namespace milane::engine {
namespace {

constexpr std::size_t kFields = kCostFields.size();
// How far the logarithm of each factor is expected to stray from 0, in the order of kCostFields.
// Variants of a chip have one array, but different memory and hosts.
constexpr std::array<double, kFields> kGenerationSpread = {0.5, 0.5, 0.25, 0.3, 0.7, 0.6, 0.3, 0.3};
constexpr std::array<double, kFields> kVariantSpread = {0.25, 0.1,  0.3,  0.15,
                                                        0.3,  0.15, 0.05, 0.05};

using Vector = std::vector<double>;

double timed_ms(const Work& work, bool includes_copies, const CostParameters& parameters) {
  const Cost cost = price(work, parameters);
  return cost.latency_ms + (includes_copies ? cost.copies_ms : 0);
}

Work work_of(const Workload& workload, const Chip& chip) {
  const Program program = make_workload(workload, Weights::shapes_only);
  return work_of(*program.module().function(), chip);
}

double median_magnitude(Vector values) {
  for (double& value : values) value = std::abs(value);
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Gaussian elimination, which needs no pivoting for a positive definite matrix.
Vector solve(std::vector<Vector> matrix, Vector right) {
  const std::size_t n = right.size();
  for (std::size_t pivot = 0; pivot < n; ++pivot) {
    for (std::size_t row = 0; row < n; ++row) {
      if (row == pivot) continue;
      const double factor = matrix[row][pivot] / matrix[pivot][pivot];
      for (std::size_t column = pivot; column < n; ++column)
        matrix[row][column] -= factor * matrix[pivot][column];
      right[row] -= factor * right[pivot];
    }
  }
  for (std::size_t row = 0; row < n; ++row) right[row] /= matrix[row][row];
  return right;
}

class Fitter {
 public:
  Fitter(const Chip& target, ParametersOf prior) : prior_(prior), logs_(kFields) {
    place_of(target);
  }

  void add(const Chip& chip, const Timing& timing) {
    samples_.push_back({place_of(chip), work_of(timing.workload, chip),
                        timing.workload.includes_copies(), timing.latency_ms});
  }

  Calibration fit() {
    // Until the fit is near, every timing looks stray. And the roofline has corners, so the steps
    // shrink instead of converging by themselves.
    for (int step = 0; step < 60; ++step) improve(step < 36 ? 0.6 : 0.2, step >= 8);
    Vector errors = residuals();
    for (double& error : errors) error = std::expm1(error);
    return {parameters(0), static_cast<int>(samples_.size()),
            static_cast<int>(std::ranges::count(samples_, 0, &Sample::chip)),
            median_magnitude(errors)};
  }

 private:
  struct Sample {
    std::size_t chip = 0;
    Work work;
    bool includes_copies = false;
    double ms = 0;

    double residual(const CostParameters& parameters) const {
      return std::log(timed_ms(work, includes_copies, parameters)) - std::log(ms);
    }
  };

  std::size_t place_of(const Chip& chip) {
    const std::size_t place = std::ranges::find(chips_, &chip) - chips_.begin();
    if (place == chips_.size()) {
      chips_.push_back(&chip);
      logs_.resize(logs_.size() + kFields);
    }
    return place;
  }

  CostParameters parameters(std::size_t chip) const {
    CostParameters result = prior_(*chips_[chip]);
    for (std::size_t i = 0; i < kFields; ++i)
      result.*kCostFields[i].second *= std::exp(logs_[i] + logs_[(chip + 1) * kFields + i]);
    return result;
  }

  Vector residuals() const {
    Vector result;
    for (const Sample& sample : samples_)
      result.push_back(sample.residual(parameters(sample.chip)));
    return result;
  }

  Vector gradient(const Sample& sample) const {
    constexpr double kStep = 0.02;
    const CostParameters centre = parameters(sample.chip);
    Vector slopes(logs_.size());
    for (std::size_t i = 0; i < kFields; ++i) {
      const auto moved = [&](double step) {
        CostParameters near = centre;
        near.*kCostFields[i].second *= std::exp(step);
        return sample.residual(near);
      };
      slopes[i] = slopes[(sample.chip + 1) * kFields + i] =
          (moved(kStep) - moved(-kStep)) / (2 * kStep);
    }
    return slopes;
  }

  /// A part of one Gauss-Newton step. Cauchy weights keep a stray timing from pulling the rest.
  void improve(double part, bool is_robust) {
    const std::size_t n = logs_.size();
    std::vector<Vector> normal(n, Vector(n));
    Vector pull(n);
    for (std::size_t i = 0; i < n; ++i) {
      const double spread = (i < kFields ? kGenerationSpread : kVariantSpread)[i % kFields];
      normal[i][i] = 1 / (spread * spread);
      pull[i] = logs_[i] * normal[i][i];
    }
    const Vector errors = residuals();
    const double noise = std::max(1.48 * median_magnitude(errors), 0.1 / std::sqrt(errors.size()));
    for (std::size_t s = 0; s < samples_.size(); ++s) {
      const double weight =
          is_robust ? 1 / (noise * noise + errors[s] * errors[s] / 4) : 1 / (0.2 * 0.2);
      const Vector slopes = gradient(samples_[s]);
      for (std::size_t i = 0; i < n; ++i) {
        pull[i] += weight * slopes[i] * errors[s];
        for (std::size_t j = 0; j < n; ++j) normal[i][j] += weight * slopes[i] * slopes[j];
      }
    }
    const Vector step = solve(std::move(normal), std::move(pull));
    for (std::size_t i = 0; i < n; ++i) logs_[i] -= part * std::clamp(step[i], -1.0, 1.0);
  }

  ParametersOf prior_;
  std::vector<const Chip*> chips_;  // The target first.
  std::vector<Sample> samples_;
  Vector logs_;  // Of the generation's factors, then of each chip's.
};

}  // namespace

Calibration calibrate(const Chip& chip, const std::vector<Timing>& timings, ParametersOf prior,
                      std::string_view what) {
  Fitter fitter(chip, prior);
  bool has_timings = false;
  for (const Timing& timing : timings) {
    const Chip* timed = chip_named(timing.chip);
    if (timed == nullptr || timed->generation != chip.generation) continue;
    try {
      fitter.add(*timed, timing);
    } catch (const Error& error) {
      fail("{}:{}: {}", what, timing.line, error.what());
    }
    has_timings = true;
  }
  if (!has_timings)
    fail("{} has no timing whose chip is {} or another of its generation", what, chip.name);
  return fitter.fit();
}

double estimate_timing(const Workload& workload, const Chip& chip,
                       const CostParameters& parameters) {
  return timed_ms(work_of(workload, chip), workload.includes_copies(), parameters);
}

}  // namespace milane::engine

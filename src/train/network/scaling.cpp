#include "train/network/scaling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/numbers.h"
#include "mil/rewrite.h"
#include "transforms/autodiff/autodiff.h"

namespace milane::training {
namespace {

// Peaks are brought just under 2^11, so the next batch may be 16 times as large before it
// overflows.
constexpr int kTargetBits = 11;
// A run whose peaks fell this far short has given away digits that matter.
constexpr int kImpreciseBits = 7;
// A factor and its inverse are both normal in fp16.
constexpr int kLargestExponent = 14;
constexpr int kBackOffBits = 4;
constexpr int kMostHeadroom = 8;
constexpr int kRunsPerHeadroomBit = 200;

bool is_matrix_product(const mil::Op* op) {
  return op != nullptr && (op->kind == "matmul" || op->kind == "linear");
}

Var peak_of(Builder& b, Var x) {
  Shape axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return b.reshape(b.reduce("reduce_max", b.unary("abs", x), axes), {1, 1, 1, 1});
}

/// The factors are the entry's, and then one up and one down for each product. They lie along the
/// channels, where no chip's slices saturate.
class ScaleInserter {
 public:
  ScaleInserter(const mil::Function& function, const std::vector<std::string>& gradients)
      : function_(function), r_(function) {
    carries_gradient_ = transforms::dependents(function, [&](const mil::Value& input) {
      return std::ranges::count(gradients, input.name) > 0;
    });
    r_.copy_inputs();
    const std::int64_t products = std::ranges::count_if(function.body.ops, is_matrix_product);
    factors_ = r_.b.input(std::string(kFactorsPort), DType::fp16, {1, 1 + 2 * products, 1, 1});
  }

  ScaledFunction run() {
    for (const mil::Value* input : function_.body.inputs)
      if (carries_gradient_[input->id]) r_.map(*input, times_factor(r_[*input], 0));
    r_.apply(function_.body, [this](const mil::Op& op, mil::Rewriter&) {
      return is_matrix_product(&op) && r_.replace(op, scaled_product(op));
    });
    NamedVars outputs;
    for (const mil::Value* output : function_.body.outputs) {
      outputs.emplace_back(output->name, r_[*output]);
      if (is_matrix_product(output->producer)) continue;
      watches_.push_back({.is_gradient = carries_gradient_[output->id]});
      peaks_.push_back(peak_of(r_.b, r_[*output]));
    }
    outputs.emplace_back(kPeaksPort, r_.b.concat(peaks_, 1));
    return {r_.b.draft().finish(outputs), watches_};
  }

 private:
  Var times_factor(Var x, std::int64_t index) {
    return x * r_.b.reshape(r_.b.slice(factors_, 1, index, 1), Shape(x.rank(), 1));
  }

  Var scaled_product(const mil::Op& op) {
    const mil::Value* y = op.find("y");
    const char* side = y != nullptr && carries_gradient_[y->id] ? "y" : "x";
    const std::int64_t first = 1 + 2 * std::ssize(watches_);
    const Var operand = times_factor(r_[op.input(side)], first);
    const Var result = r_.copy_with(op, {{side, operand}})[0];
    watches_.push_back({.is_product = true, .is_gradient = carries_gradient_[op.result().id]});
    peaks_.push_back(r_.b.binary("maximum", peak_of(r_.b, operand), peak_of(r_.b, result)));
    return times_factor(result, first + 1);
  }

  const mil::Function& function_;
  mil::Rewriter r_;
  std::vector<bool> carries_gradient_;
  Var factors_;
  std::vector<Watch> watches_;
  std::vector<Var> peaks_;
};

int within_reach(int exponent, int centre = 0) {
  return std::clamp(exponent, centre - kLargestExponent, centre + kLargestExponent);
}

}  // namespace

ScaledFunction add_scales(const mil::Function& function,
                          const std::vector<std::string>& gradients) {
  return ScaleInserter(function, gradients).run();
}

Scales::Scales(std::vector<Watch> watches)
    : watches_(std::move(watches)), exponents_(watches_.size()) {}

Tensor Scales::factors(int incoming) {
  loss_ = within_reach(loss_, incoming);
  std::vector<float> all{std::ldexp(1.0F, loss_ - incoming)};
  for (std::size_t i = 0; i < watches_.size() && watches_[i].is_product; ++i)
    all.insert(all.end(), {std::ldexp(1.0F, exponents_[i]), std::ldexp(1.0F, -exponents_[i])});
  return Tensor::from({1, std::ssize(all), 1, 1}, all);
}

Scales::Verdict Scales::adapt(std::span<const float> peaks, bool repeated) {
  const bool was_fitted = std::exchange(fitted_, !overflowed(peaks));
  if (!fitted_) {
    // Scales that were fitted to this very data overflow only where no watch sees it.
    if (was_fitted && repeated) headroom_ = std::min(headroom_ + 2, kMostHeadroom);
    back_off();
    return Verdict::overflow;
  }
  if (++calm_runs_ >= kRunsPerHeadroomBit) {
    headroom_ = std::max(headroom_ - 1, 0);
    calm_runs_ = 0;
  }
  return fit(peaks) >= kImpreciseBits ? Verdict::imprecise : Verdict::good;
}

bool Scales::overflowed(std::span<const float> peaks) const {
  for (std::size_t i = 0; i < peaks.size(); ++i)
    if (!(std::ldexp(peaks[i], -exponents_[i]) <= kHalfMax)) return true;
  return false;
}

/// After an infinity no peak can be trusted, so everything is lowered.
void Scales::back_off() {
  calm_runs_ = 0;
  for (std::size_t i = 0; i < watches_.size(); ++i) {
    if (watches_[i].is_product && !watches_[i].is_gradient)
      exponents_[i] = within_reach(exponents_[i] - kBackOffBits);
  }
  if (std::ranges::any_of(watches_, &Watch::is_gradient)) loss_ -= kBackOffBits;
}

/// Returns the most bits that anything gains.
int Scales::fit(std::span<const float> peaks) {
  const auto bits_short = [&](float peak) {
    return peak > 0 ? kTargetBits - headroom_ - 1 - std::ilogb(peak) : 0;
  };
  float largest_gradient = 0;
  for (std::size_t i = 0; i < peaks.size(); ++i) {
    if (watches_[i].is_gradient)
      largest_gradient = std::max(largest_gradient, std::ldexp(peaks[i], -exponents_[i]));
  }
  const int loss_rise = bits_short(largest_gradient);
  loss_ += loss_rise;

  int most = loss_rise;
  for (std::size_t i = 0; i < peaks.size(); ++i) {
    if (!watches_[i].is_product || peaks[i] == 0) continue;
    const int given = watches_[i].is_gradient ? loss_rise : 0;
    const int exponent = within_reach(exponents_[i] + bits_short(peaks[i]) - given);
    most = std::max(most, exponent - std::exchange(exponents_[i], exponent) + given);
  }
  return most;
}

void Scales::save(std::vector<std::int32_t>& numbers) const {
  numbers.insert(numbers.end(), {loss_, headroom_, calm_runs_});
  numbers.insert(numbers.end(), exponents_.begin(), exponents_.end());
}

void Scales::restore(std::span<const std::int32_t>& numbers) {
  const auto take = [&](int least, int most) {
    const int number = numbers.front();
    numbers = numbers.subspan(1);
    return std::clamp(number, least, most);
  };
  loss_ = take(INT16_MIN, INT16_MAX);
  headroom_ = take(0, kMostHeadroom);
  calm_runs_ = take(0, kRunsPerHeadroomBit);
  for (int& exponent : exponents_) exponent = take(-kLargestExponent, kLargestExponent);
}

}  // namespace milane::training

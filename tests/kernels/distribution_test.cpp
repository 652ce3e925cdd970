#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/expect.h"

namespace milane::testing {
namespace {

constexpr std::int64_t kDraws = 20000;

/// The Kolmogorov-Smirnov statistic, times the root of the sample size: under 1.95 in 99.9% of
/// samples that have this distribution.
double distance_from(const Tensor& sample, double (*distribution)(double)) {
  std::vector<double> values = sample.to_vector<double>();
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double worst = 0;
  for (std::size_t i = 0; i < values.size(); ++i)
    worst =
        std::max(worst, std::abs(distribution(values[i]) - (static_cast<double>(i) + 0.5) / count));
  return worst * std::sqrt(count);
}

double share_of(const Tensor& sample, double value) {
  return static_cast<double>(std::ranges::count(sample.to_vector<double>(), value)) /
         static_cast<double>(sample.size());
}

TEST(Distribution, Uniform) {
  const Tensor sample = evaluate(
      "random_uniform", {{"shape", Shape{kDraws}}, {"low", -1.0}, {"high", 3.0}, {"seed", 1}})[0];
  EXPECT_LT(distance_from(sample, [](double x) { return (x + 1) / 4; }), 1.95);
}

TEST(Distribution, UniformNeverRoundsUpToItsBound) {
  const Tensor sample = evaluate(
      "random_uniform", {{"shape", Shape{kDraws}}, {"high", halves({}, {1})}, {"seed", 1}})[0];
  EXPECT_EQ(sample.dtype(), DType::fp16);
  EXPECT_LT(std::ranges::max(sample.to_vector<float>()), 1);
}

TEST(Distribution, Normal) {
  const Tensor sample =
      evaluate("random_normal",
               {{"shape", {2, kDraws / 2}}, {"mean", 5.0}, {"stddev", 2.0}, {"seed", 2}})[0];
  EXPECT_LT(distance_from(
                sample, [](double x) { return std::erfc((5 - x) / 2 / std::numbers::sqrt2) / 2; }),
            1.95);
}

// A share's standard error is under 0.004.
TEST(Distribution, Bernoulli) {
  const Tensor sample =
      evaluate("random_bernoulli", {{"shape", Shape{kDraws}}, {"prob", 0.3}, {"seed", 3}})[0];
  EXPECT_NEAR(share_of(sample, 1), 0.3, 0.012);
  EXPECT_NEAR(share_of(sample, 0), 0.7, 0.012);
}

TEST(Distribution, CategoricalFromProbabilitiesOrLogits) {
  const Tensor weights = floats({4}, {0, 1, 3, 0});
  const Tensor logits = floats({4}, {-HUGE_VALF, 500, 500 + std::log(3.0F), -HUGE_VALF});
  for (const bool use_logits : {false, true}) {
    const Tensor sample = evaluate("random_categorical", {{"x", use_logits ? logits : weights},
                                                          {"mode", use_logits ? "logits" : "probs"},
                                                          {"size", kDraws},
                                                          {"seed", 4}})[0];
    EXPECT_NEAR(share_of(sample, 1), 0.25, 0.012);
    EXPECT_DOUBLE_EQ(share_of(sample, 1) + share_of(sample, 2), 1);
  }
  EXPECT_THAT(error_of([] {
                evaluate("random_categorical", {{"x", floats({2}, {0, 0})}, {"mode", "probs"}});
              }),
              HasSubstr("not a distribution"));
}

TEST(Distribution, OnlyASeedRepeats) {
  const auto draw = [](int seed) {
    return evaluate("random_normal", {{"shape", Shape{16}}, {"seed", seed}})[0];
  };
  EXPECT_EQ(draw(5), draw(5));
  EXPECT_NE(draw(5), draw(6));
  EXPECT_NE(draw(-1), draw(-1));
}

}  // namespace
}  // namespace milane::testing

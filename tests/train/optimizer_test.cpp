#include "milane/optimizer.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

// The expected values follow the algorithms in PyTorch's documentation, in double precision.

TEST(Optimizer, AdamWFollowsItsDefinition) {
  Random random(1);
  NamedTensors weights{{"w", random.normal(DType::fp32, {70001})}};
  std::vector<double> w = weights["w"].to_vector<double>();
  std::vector<double> m(w.size());
  std::vector<double> v(w.size());
  AdamW optimizer{.options = {.lr = 0.01, .weight_decay = 0.1, .clip = 100}};
  for (int t = 1; t <= 3; ++t) {
    const Tensor gradient = random.normal(DType::fp32, {70001}, t * 0.2);
    double squares = 0;
    for (const float g : gradient.values<float>()) squares += double{g} * g;
    EXPECT_NEAR(optimizer.step(weights, {{"w_grad", gradient}}), std::sqrt(squares), 1e-3);
    for (std::size_t i = 0; i < w.size(); ++i) {
      const double g = gradient.values<float>()[i] * std::min(1.0, 100 / std::sqrt(squares));
      m[i] = 0.9 * m[i] + 0.1 * g;
      v[i] = 0.999 * v[i] + 0.001 * g * g;
      const double size = std::sqrt(v[i] / (1 - std::pow(0.999, t))) + 1e-8;
      w[i] = w[i] * (1 - 0.01 * 0.1) - 0.01 * m[i] / (1 - std::pow(0.9, t)) / size;
    }
  }
  EXPECT_TRUE(is_close(weights["w"], Tensor::from({70001}, w).to(DType::fp32)));
}

TEST(Optimizer, SgdFollowsItsDefinition) {
  NamedTensors weights{{"w", floats({2}, {1, -2})}};
  const NamedTensors gradients{{"w", halves({2}, {0.5, 1})}};
  Sgd plain{.options = {.lr = 0.1, .weight_decay = 0.5}};
  plain.step(weights, gradients);
  EXPECT_TRUE(is_close(weights["w"], floats({2}, {0.9F, -2})));

  Sgd heavy{.options = {.lr = 0.1, .momentum = 0.9}};
  heavy.step(weights, gradients);
  heavy.step(weights, gradients);
  EXPECT_TRUE(is_close(weights["w"], floats({2}, {0.755F, -2.29F})));
}

TEST(Optimizer, ChangesNothingForBadGradients) {
  NamedTensors weights{{"w", floats({2}, {1, 2})}};
  AdamW optimizer;
  EXPECT_FALSE(std::isfinite(optimizer.step(weights, {{"w", floats({2}, {1, INFINITY})}})));
  EXPECT_THAT(error_of([&] { optimizer.step(weights, {}); }), HasSubstr("no gradient for"));
  EXPECT_THAT(error_of([&] { optimizer.step(weights, {{"w", floats({3}, {1, 2, 3})}}); }),
              HasSubstr("has the shape [3]"));
  EXPECT_EQ(weights["w"], floats({2}, {1, 2}));
  EXPECT_EQ(optimizer.state.steps, 0);
}

}  // namespace
}  // namespace milane::testing

#include "base/random.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <span>

#include "base/fail.h"
#include "base/numbers.h"
#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"

namespace milane::kernels {
namespace {

/// A seed gives the same numbers at every call; the default of -1 gives new ones.
Random generator_for(const Call& call) {
  const std::int64_t seed = call.op.integer("seed");
  if (seed != -1) return Random(static_cast<std::uint64_t>(seed));
  std::random_device entropy;
  return Random(std::uniform_int_distribution<std::uint64_t>()(entropy));
}

Results draw_elements(const Call& call, FunctionRef<double(Random&)> draw) {
  Random random = generator_for(call);
  Tensor result = Tensor::uninitialized(DType::fp32, call.shape());
  for (float& value : result.mutable_values<float>()) value = static_cast<float>(draw(random));
  return {result};
}

Results uniform_kernel(const Call& call) {
  const double low = call.op.real("low");
  const double high = call.op.real("high");
  return draw_elements(call, [&](Random& random) {
    const auto value = static_cast<float>(low + (high - low) * random.uniform());
    // Rounding can reach `high`, which the interval excludes.
    const float rounded = call.dtype() == DType::fp16 ? round_to_half(value) : value;
    return rounded < high ? rounded : low;
  });
}

Results categorical_kernel(const Call& call) {
  const Tensor x = call.floats("x");
  const std::int64_t categories = x.dim(-1);
  const std::int64_t draws = call.op.integer("size");
  const bool logits = call.op.text("mode") == "logits";
  Random random = generator_for(call);
  Tensor result = Tensor::uninitialized(DType::int64, call.shape());
  std::int64_t* out = result.mutable_values<std::int64_t>().data();
  std::vector<double> bounds;
  for (std::int64_t start = 0; start < x.size(); start += categories) {
    const std::span<const float> row = x.values<float>().subspan(start, categories);
    bounds.assign(row.begin(), row.end());
    if (logits) softmax_in_place(bounds);
    const bool negative = std::ranges::any_of(bounds, [](double p) { return p < 0; });
    std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
    if (negative || !std::isnormal(bounds.back()))
      fail("row {} of x is not a distribution", start / categories);
    for (std::int64_t i = 0; i < draws; ++i) {
      const double point = random.uniform() * bounds.back();
      *out++ = std::upper_bound(bounds.begin(), bounds.end() - 1, point) - bounds.begin();
    }
  }
  return {result};
}

}  // namespace

void add_random(KernelTable& table) {
  table.add("random_bernoulli", [](const Call& call) {
    const double probability = call.op.real("prob");
    return draw_elements(
        call, [=](Random& random) { return random.uniform() < probability ? 1.0 : 0.0; });
  });
  table.add("random_normal", [](const Call& call) {
    const double mean = call.op.real("mean");
    const double deviation = call.op.real("stddev");
    return draw_elements(call, [=](Random& random) { return mean + deviation * random.normal(); });
  });
  table.add("random_uniform", uniform_kernel);
  table.add("random_categorical", categorical_kernel);
}

}  // namespace milane::kernels

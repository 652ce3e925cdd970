// Seeded random programs in fp32, lowered for each chip.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/shape.h"
#include "engine/lowering/lowered.h"
#include "milane/model.h"

namespace milane::engine {
namespace {

using namespace milane::testing;

// Every op is continuous and keeps its values near 1, so that rounding errors only add up.
class RandomProgram {
 public:
  RandomProgram(std::uint64_t seed, std::int64_t longest) : random_(seed), longest_(longest) {}

  Program make() {
    Shape shape(pick(2, 4));
    for (std::int64_t& length : shape) length = pick(1, 4);
    shape[pick(0, std::ssize(shape) - 1)] = pick(5, longest_);
    std::vector<Var> values = {b_.input("x", DType::fp32, shape)};
    for (int step = 0; step < 8; ++step) {
      const Var x = values[std::max<std::int64_t>(std::ssize(values) - pick(1, 4) / 4 - 1, 0)];
      const Var y = pick(0, 1) == 0 ? compute(x) : rearrange(x);
      if (element_count(y.shape()) <= 2000 && y.rank() >= 2 && y.rank() <= 5) values.push_back(y);
    }
    return b_.build({{"last", values.back()}, {"middle", values[values.size() / 2]}});
  }

 private:
  std::int64_t pick(std::int64_t low, std::int64_t high) { return random_.integer(low, high); }
  std::int64_t any_axis(Var x) { return pick(0, x.rank() - 1); }
  Var weight(const Shape& shape, std::int64_t terms = 4) {
    return b_.constant(
        random_.normal(DType::fp32, shape, 1 / std::sqrt(static_cast<double>(terms))));
  }

  Var activate(Var x) {
    constexpr const char* kKinds[] = {"relu", "tanh", "sigmoid", "softplus",
                                      "sin",  "cos",  "abs",     "softsign"};
    return b_.unary(kKinds[pick(0, std::ssize(kKinds) - 1)], x);
  }

  Var convolve(Var x) {
    if (x.rank() < 3) return x;
    Shape kernel = {pick(1, 3), x.dim(1)};
    Shape strides;
    for (int axis = 2; axis < x.rank(); ++axis) {
      kernel.push_back(pick(1, axis + 1 == x.rank() ? 18 : 3));
      strides.push_back(pick(1, 2));
    }
    return b_.op("conv", {{"x", x},
                          {"weight", weight(kernel, product(kernel, 1, kernel.size()))},
                          {"bias", weight({kernel[0]})},
                          {"strides", strides},
                          {"pad_type", "same"}});
  }

  Var compute(Var x) {
    const std::int64_t width = x.dim(-1);
    const std::int64_t n = pick(1, longest_);
    switch (pick(0, 10)) {
      case 0:
        return b_.linear(x, weight({n, width}, width), weight({n}));
      case 1:
        return b_.matmul(x, weight({x.dim(-2), n}, x.dim(-2)), true);
      case 2:
        return b_.matmul(
            b_.softmax(b_.matmul(x * (0.25 / static_cast<double>(width)), x, false, true)), x);
      case 3:
        return convolve(x);
      case 4:
        return x * weight({x.dim(-2), 1}) + activate(x);
      case 5:
        return b_.softmax(x, any_axis(x));
      case 6:
        return b_.reduce(pick(0, 1) == 0 ? "reduce_mean" : "reduce_max", x, {any_axis(x)},
                         pick(0, 1) == 0);
      case 7:
        return b_.op("layer_norm",
                     {{"x", x}, {"axes", {-1}}, {"gamma", weight({width})}, {"epsilon", 0.5}});
      case 8:
        return b_.op("cumsum", {{"x", x}, {"axis", -1}}) * (1 / static_cast<double>(width));
      case 9:
        return x.rank() > 2 && width > 1 ? pool(x) : x;
      default:
        return activate(x);
    }
  }

  Var pool(Var x) {
    Shape kernel(x.rank() - 2, 1);
    kernel.back() = pick(2, 3);
    return b_.op(pick(0, 1) == 0 ? "max_pool" : "avg_pool",
                 {{"x", x}, {"kernel_sizes", kernel}, {"pad_type", "same"}});
  }

  Var rearrange(Var x) {
    const std::int64_t axis = any_axis(x);
    const std::int64_t first = pick(0, x.dim(axis) - 1);
    const std::int64_t count = pick(1, x.dim(axis) - first);
    Shape list(x.rank());
    switch (pick(0, 6)) {
      case 0:
        std::iota(list.begin(), list.end(), 0);
        std::swap(list[axis], list[any_axis(x)]);
        return b_.transpose(x, list);
      case 1:
        return b_.slice(x, axis, first, count);
      case 2:
        return b_.concat({b_.slice(x, axis, first, count) * -1.0, b_.slice(x, axis, 0, count)},
                         axis);
      case 3:
        return b_.op("gather",
                     {{"x", x}, {"indices", {first, 0, first + count - 1}}, {"axis", axis}});
      case 4:
        return b_.op("expand_dims", {{"x", x}, {"axes", Shape{axis}}});
      case 5:
        list.resize(2 * list.size());
        list[2 * axis + pick(0, 1)] = pick(1, 3);
        return b_.op("pad", {{"x", x}, {"pad", list}});
      default:
        return b_.op("flatten2d", {{"x", x}, {"axis", axis}});
    }
  }

  Builder b_;
  Random random_;
  std::int64_t longest_;
};

// Eight ops, each of a few roundings to 11 bits.
constexpr double kHalfAccuracy = 4e-3;

TEST(RandomPrograms, PassTheRulesAndAgreeToHalfAccuracy) {
  constexpr const char* kChips[] = {"m1", "m2", "m3", "m4", "m5", "m6"};
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const Program program = RandomProgram(seed, 24).make();
    const Chip& chip = find_chip(kChips[seed % 6]);
    const Plan plan = lower(*function_of(program), chip);
    const NamedTensors inputs = normal_inputs(program);
    const NamedTensors expected = run_reference(program, inputs);
    ASSERT_TRUE(passes_the_rules(plan, chip));
    ASSERT_TRUE(agree(run_reference(plan, inputs), expected, kHalfAccuracy));
    // The engine's tables for the activations err by up to 0.0034 each.
    const Model model(program, {.device = "sim:" + chip.name, .threads = 1, .strict = true});
    ASSERT_TRUE(agree(model.predict(inputs), expected, 3 * kHalfAccuracy));
  }
}

TEST(RandomPrograms, AreTiledForAChipOfSmallLimits) {
  Chip chip = find_chip("m1");
  chip.max_width = 20;
  chip.max_channels = 28;
  double shares = 0;
  constexpr int kPrograms = 150;
  for (int seed = 0; seed < kPrograms; ++seed) {
    SCOPED_TRACE(seed);
    const Program program = RandomProgram(1000 + seed, 50).make();
    const Plan plan = lower(*function_of(program), chip);
    const NamedTensors inputs = normal_inputs(program);
    ASSERT_TRUE(passes_the_rules(plan, chip));
    ASSERT_TRUE(agree(run_reference(plan, inputs), run_reference(program, inputs), kHalfAccuracy));
    shares += plan.placement.engine_share;
  }
  EXPECT_GT(shares / kPrograms, 0.8);
}

}  // namespace
}  // namespace milane::engine

#include "trial.h"

namespace milane::testing {
namespace {

Shape random_list(Trial& t, std::int64_t count, std::int64_t low, std::int64_t high) {
  Shape list;
  while (std::ssize(list) < count) list.push_back(t.random.integer(low, high));
  return list;
}

Shape prefixed(std::int64_t first, std::int64_t second, Shape rest) {
  rest.insert(rest.begin(), {first, second});
  return rest;
}

TEST(CpuConvolution, MatchesOnRandomWindows) {
  Trial t;
  for (int i = 0; i < 48; ++i) {
    const std::int64_t axes = 1 + i % 3;
    const bool transposed = i % 4 == 3;
    const bool depthwise = i % 5 == 0;
    const std::int64_t groups = t.random.integer(1, depthwise ? 19 : 2);
    const std::int64_t in = depthwise ? 1 : t.random.integer(1, 5);
    const std::int64_t out = depthwise ? 1 : t.random.integer(1, axes == 3 ? 3 : 18);
    const Shape filter = prefixed(groups * (transposed ? in : out), transposed ? out : in,
                                  random_list(t, axes, 1, 3));
    const Shape image = random_list(t, axes, 5, axes == 3 ? 5 : 11);
    t.output(t.b.op(transposed ? "conv_transpose" : "conv",
                    {{"x", t.input(prefixed(1 + i % 2, groups * in, image))},
                     {"weight", i % 7 == 0 && !transposed ? t.input(filter) : t.weight(filter)},
                     {"bias", t.weight({groups * out})},
                     {"groups", groups},
                     {"strides", random_list(t, axes, 1, 2)},
                     {"dilations", random_list(t, axes, 1, 2)},
                     {"pad_type", "custom"},
                     {"pad", random_list(t, 2 * axes, 0, 2)}}));
  }
  t.check();
}

TEST(CpuConvolution, MatchesWhereTransposedWindowsOverlap) {
  Trial t;
  for (int i = 0; i < 24; ++i) {
    const std::int64_t axes = 1 + i % 3;
    const std::int64_t groups = t.random.integer(1, 2);
    const std::int64_t in = groups * t.random.integer(1, 4);
    const Shape filter =
        prefixed(in, t.random.integer(1, 5), random_list(t, axes, 1, 8 - 2 * axes));
    const Var x = t.input(prefixed(1 + i % 2, in, random_list(t, axes, 3, 4)));
    const Var y =
        t.b.op("conv_transpose", {{"x", x},
                                  {"weight", i % 5 == 0 ? t.input(filter) : t.weight(filter)},
                                  {"bias", t.weight({groups * filter[1]})},
                                  {"groups", groups},
                                  {"strides", random_list(t, axes, 2, 4)},
                                  {"dilations", random_list(t, axes, 1, 2)},
                                  {"pad_type", "custom"},
                                  {"pad", random_list(t, 2 * axes, 0, 2)}});
    t.output(i % 4 == 0 ? t.b.unary("tanh", y * 0.5 + t.input(y.shape())) : y);
  }
  const Tensor codes = t.random.normal(DType::fp32, {8, 6, 4}, 20).to(DType::int8);
  for (const Shape& blocks : {Shape{1, 6, 1}, {8, 1, 1}, {2, 3, 1}, {1, 1, 4}}) {
    const Var weight =
        t.b.op("constexpr_blockwise_shift_scale",
               {{"data", codes}, {"scale", t.random.normal(DType::fp32, blocks, 0.02)}});
    t.output(t.b.op("conv_transpose",
                    {{"x", t.input({1, 8, 1000})}, {"weight", weight}, {"strides", {2}}}));
  }
  t.check();
}

TEST(CpuConvolution, MatchesWhereWinogradApplies) {
  Trial t;
  const auto conv = [&](const Shape& image, Var weight, const char* padding) {
    return t.b.op("conv", {{"x", t.input(image)}, {"weight", weight}, {"pad_type", padding}});
  };
  const Var same = conv({1, 32, 7, 11}, t.weight({48, 32, 3, 3}), "same");
  t.output(t.b.unary("relu", same + t.weight({48, 1, 1}) + t.input(same.shape())));
  t.output(t.b.unary("silu", conv({2, 144, 6, 9}, t.weight({32, 144, 3, 3}), "valid")));
  t.output(
      conv({1, 32, 8, 8}, t.input(t.random.normal(DType::fp32, {32, 32, 3, 3}, 0.06)), "same"));
  t.check(5e-5);
}

TEST(CpuConvolution, KeepsChannelsLastBetweenOps) {
  Trial t;
  const auto conv = [&](Var x, const Shape& filter, std::int64_t groups) {
    return t.b.op("conv", {{"x", x},
                           {"weight", t.weight(filter)},
                           {"bias", t.weight({filter[0]})},
                           {"groups", groups},
                           {"pad_type", "same"}});
  };
  const Var wide = t.b.unary("relu", conv(t.input({1, 5, 9, 9}), {20, 5, 1, 1}, 1));
  const Var mixed = t.b.unary("relu6", conv(wide, {20, 1, 3, 3}, 20) + wide);
  const Var pooled =
      t.b.op("max_pool", {{"x", mixed}, {"kernel_sizes", {2, 2}}, {"pad_type", "valid"}});
  t.output(t.b.reduce("reduce_mean", pooled, {2, 3}));
  t.check();
  EXPECT_THAT(t.steps(), ElementsAre("conv+relu", "conv+add+relu6", "max_pool", "reduce_mean"));
}

TEST(CpuPool, MatchesOnRandomWindows) {
  Trial t;
  for (int i = 0; i < 36; ++i) {
    const std::int64_t axes = 1 + i % 3;
    const bool averages = i % 4 != 0;
    Operands operands{
        {"x", t.input(prefixed(2, t.random.integer(1, 19), random_list(t, axes, 4, 9 - axes)))},
        {"kernel_sizes", random_list(t, axes, 2, 4)},
        {"strides", random_list(t, axes, 1, 3)},
        {"pad_type", "custom"},
        {"pad", Shape(2 * axes, t.random.integer(0, 1))},
        {"ceil_mode", axes < 3 && i % 5 < 2}};
    if (averages) operands.emplace_back("exclude_padding_from_average", i % 2 == 0);
    t.output(t.b.op(averages ? "avg_pool" : "max_pool", operands));
  }
  t.check();
}

}  // namespace
}  // namespace milane::testing

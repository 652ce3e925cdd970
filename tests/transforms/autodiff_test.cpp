// Each gradient rule against central differences of the reference kernels.

#include <functional>
#include <set>

#include "base/random.h"
#include "interpreter/interpreter.h"
#include "milane/grad.h"
#include "support/expect.h"
#include "support/programs.h"
#include "transforms/autodiff/gradients/rule.h"

namespace milane::testing {
namespace {

/// One op whose operands are inputs, or constants that `grad` makes inputs of.
struct GradientCase {
  std::string kind;
  std::vector<std::pair<std::string, Shape>> inputs;
  Operands settings;
  std::vector<std::pair<std::string, Shape>> weights;
  bool positive = false;
};

/// Well apart from each other, from 0 and from every multiple of 1/4, so no step crosses a kink.
Tensor spaced_values(const Shape& shape, bool positive, int operand, Random& random) {
  std::vector<float> values;
  for (std::int64_t i = 0; i < element_count(shape); ++i) {
    const float size = (static_cast<float>(i % 40 + 4) + (operand % 2 == 0 ? 0.3F : 0.7F)) / 16;
    values.push_back(positive || i % 2 == 0 ? size : -size);
    std::swap(values.back(), values[random.integer(0, i)]);
  }
  return floats(shape, values);
}

Program program_of(const GradientCase& c, const NamedTensors& values) {
  Builder b;
  Operands operands = c.settings;
  std::vector<Var> variadic;
  for (const auto& [name, shape] : c.inputs) {
    const Var input = b.input(name, DType::fp32, shape);
    if (name.starts_with("values"))
      variadic.push_back(input);
    else
      operands.emplace_back(name, input);
  }
  for (const auto& weight : c.weights)
    operands.emplace_back(weight.first, b.constant(values.at(weight.first), weight.first));
  operands.emplace_back("values", variadic);
  return b.build({{"out", b.ops(c.kind, operands).back()}});
}

double weighted_sum(const GradientCase& c, const NamedTensors& values) {
  const Tensor out = interpreter::run(*function_of(program_of(c, values)), values).at("out");
  double sum = 0;
  for (std::int64_t i = 0; i < out.size(); ++i) sum += out.at(i) * values.at("out_grad").at(i);
  return sum;
}

void expect_differences_agree(const GradientCase& c) {
  SCOPED_TRACE(c.kind);
  constexpr float kStep = 1.0F / 128;
  Random random(7);
  NamedTensors values;
  GradOptions options{.seeded = true};
  for (const auto* operands : {&c.inputs, &c.weights}) {
    for (const auto& [name, shape] : *operands) {
      values[name] = spaced_values(shape, c.positive, static_cast<int>(values.size()), random);
      options.wrt.push_back(name);
    }
  }
  const Program program = program_of(c, values);
  values["out_grad"] = random.uniform(DType::fp32, program.outputs()[0].shape, -1, 1);
  const NamedTensors gradients = interpreter::run(*function_of(grad(program, options)), values);
  for (const std::string& name : options.wrt) {
    Tensor expected(DType::fp32, values[name].shape());
    for (std::int64_t i = 0; i < expected.size(); ++i) {
      float& element = values[name].mutable_values<float>()[i];
      const float kept = element;
      element = kept + kStep;
      const double above = weighted_sum(c, values);
      element = kept - kStep;
      const double below = weighted_sum(c, values);
      element = kept;
      expected.mutable_values<float>()[i] = static_cast<float>((above - below) / (2 * kStep));
    }
    EXPECT_TRUE(is_close(gradients.at(gradient_name(name)), expected, 1e-3, 2e-3)) << name;
  }
}

std::vector<GradientCase> pointwise_cases() {
  std::vector<GradientCase> cases;
  const auto unary = [&](const char* kind, const Operands& settings = {}, bool positive = false) {
    cases.push_back({kind, {{"x", {2, 9}}}, settings, {}, positive});
  };
  for (const char* kind :
       {"abs",   "atan",     "ceil",     "cos",      "erf",    "exp",     "exp2",
        "floor", "identity", "relu",     "relu6",    "round",  "sigmoid", "sign",
        "silu",  "sin",      "softplus", "softsign", "square", "tanh",    "softmax"}) {
    unary(kind);
  }
  unary("sqrt", {}, true);
  for (const char* kind : {"inverse", "log", "rsqrt"}) unary(kind, {{"epsilon", 0.25}}, true);
  for (const char* mode : {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"})
    unary("gelu", {{"mode", mode}});
  for (const char* kind : {"elu", "leaky_relu", "threshold", "thresholded_relu"})
    unary(kind, {{"alpha", 0.5}});
  for (const char* kind : {"clamped_relu", "clip", "linear_activation", "scaled_tanh"})
    unary(kind, {{"alpha", -0.5}, {"beta", 0.75}});
  unary("sigmoid_hard", {{"alpha", 0.5}, {"beta", 0.5}});
  unary("softmax", {{"axis", 0}});
  unary("cast", {{"dtype", "fp32"}});
  unary("floor_div", {{"y", 0.5}});
  unary("pow", {{"y", 3.0}});
  for (const char* kind : {"add", "sub", "mul", "real_div", "maximum", "minimum", "pow"})
    cases.push_back({kind, {{"x", {2, 1, 4}}, {"y", {3, 1}}}, {}, {}, kind[0] == 'p'});
  cases.push_back(
      {"select", {{"a", {2, 3}}, {"b", {}}}, {{"cond", std::vector{true, false, true}}}});
  cases.push_back({"prelu", {{"x", {1, 2, 2, 2}}}, {}, {{"alpha", {2}}}});
  cases.push_back({"prelu", {{"x", {1, 2, 2, 2}}}, {{"alpha", floats({2}, {0.1F, 2})}}});
  return cases;
}

std::vector<GradientCase> product_cases() {
  std::vector<GradientCase> cases;
  for (const bool tx : {false, true}) {
    for (const bool ty : {false, true}) {
      const Operands flags{{"transpose_x", tx}, {"transpose_y", ty}};
      const Shape x = tx ? Shape{2, 1, 3, 2} : Shape{2, 1, 2, 3};
      cases.push_back({"matmul", {{"x", x}, {"y", ty ? Shape{2, 4, 3} : Shape{2, 3, 4}}}, flags});
      cases.push_back({"matmul", {{"x", x}, {"y", ty ? Shape{4, 3} : Shape{3, 4}}}, flags});
    }
  }
  const std::vector<std::pair<std::string, Shape>> heads{
      {"query", {2, 2, 3}}, {"key", {2, 3, 3}}, {"value", {2, 3, 2}}};
  auto masked = heads;
  masked.push_back({"attn_mask", {2, 3}});
  const char* attention = "scaled_dot_product_attention";
  cases.insert(
      cases.end(),
      {{"matmul", {{"x", {3}}, {"y", {2, 3, 4}}}},
       {"matmul", {{"x", {2, 4, 3}}, {"y", {3}}}},
       {"linear", {{"x", {2, 2, 3}}}, {}, {{"weight", {4, 3}}, {"bias", {4}}}},
       {"linear", {{"x", {2}}}, {{"weight", floats({3, 2}, {1, 2, 3, 4, 5, 6})}}},
       {"einsum",
        {{"values0", {2, 2, 2, 3}}, {"values1", {1, 3, 2, 4}}},
        {{"equation", "nchw,nwhu->nchu"}}},
       {"einsum", {{"values0", {2, 2, 3}}, {"values1", {3, 2, 4}}}, {{"equation", "chw,whu->chu"}}},
       {attention, masked},
       {attention, heads, {{"attn_mask", std::vector{true, false, true}}}}});
  return cases;
}

std::vector<GradientCase> reduction_cases() {
  std::vector<GradientCase> cases;
  for (const std::string kind : {"l1_norm", "l2_norm", "log_sum", "log_sum_exp", "max", "mean",
                                 "min", "sum", "sum_square"}) {
    const bool positive = kind == "log_sum";
    cases.push_back({"reduce_" + kind, {{"x", {2, 3, 2}}}, {{"axes", {0, -1}}}, {}, positive});
    cases.push_back({"reduce_" + kind, {{"x", {2, 3}}}, {}, {}, positive});
  }
  const std::pair<std::string, Shape> x{"x", {2, 2, 3}};
  const Tensor pair = floats({2}, {0.5F, 2});
  cases.insert(
      cases.end(),
      {{"cumsum", {x}, {{"axis", 2}, {"exclusive", true}}},
       {"l2_norm", {x}},
       {"layer_norm", {x}, {{"axes", {1, 2}}}, {{"gamma", {2, 3}}, {"beta", {2, 3}}}},
       {"layer_norm", {x}, {{"axes", {2}}, {"gamma", floats({3}, {1, -2, 3})}}},
       {"instance_norm", {x}, {}, {{"gamma", {2}}, {"beta", {2}}}},
       {"instance_norm", {x}, {{"gamma", pair}}},
       {"batch_norm", {x}, {{"mean", pair}, {"variance", pair}, {"gamma", pair}}},
       {"batch_norm", {x}, {{"mean", pair}, {"variance", pair}}, {{"gamma", {2}}, {"beta", {2}}}}});
  return cases;
}

std::vector<GradientCase> movement_cases() {
  const std::pair<std::string, Shape> x{"x", {1, 4, 5}};
  const std::pair<std::string, Shape> image{"x", {1, 4, 2, 2}};
  const std::vector<std::pair<std::string, Shape>> two{{"values0", {2, 3}}, {"values1", {2, 3}}};
  std::vector<GradientCase> cases{
      {"reshape", {x}, {{"shape", {2, -1}}}},
      {"reshape_like",
       {x},
       {{"ref_tensors", Tensor(DType::fp32, {2, 10})},
        {"begins", 0},
        {"ends", 2},
        {"end_masks", false}}},
      {"expand_dims", {x}, {{"axes", {2}}}},
      {"squeeze", {x}},
      {"flatten2d", {x}},
      {"transpose", {x}, {{"perm", {2, 0, 1}}}},
      {"reverse", {x}, {{"axes", {1}}}},
      {"tile", {x}, {{"reps", {2, 1, 3}}}},
      {"split", {x}, {{"split_sizes", {2, 3}}, {"axis", -1}}},
      {"concat", {{"values0", {2, 1}}, {"values1", {2, 3}}}, {{"axis", -1}}},
      {"concat", two, {{"axis", 1}, {"interleave", true}}},
      {"stack", two, {{"axis", 1}}},
      {"slice_by_size", {x}, {{"begin", {0, 1, 2}}, {"size", {1, 2, -1}}}},
      {"slice_by_index",
       {x},
       {{"begin", {0, 1, 4}},
        {"end", {1, 4, 0}},
        {"stride", {1, 2, -3}},
        {"squeeze_mask", std::vector{true, false, false}}}},
      {"crop", {x}, {{"crop_height", {1, 0}}, {"crop_width", {1, 2}}}},
      {"gather", {x}, {{"indices", ints({2, 2}, {3, 0, 3, -1})}, {"axis", 2}}},
      {"gather_along_axis",
       {{"x", {2, 3}}},
       {{"indices", ints({2, 2}, {2, 2, 0, 1})}, {"axis", 1}}},
      {"gather_nd", {x}, {{"indices", ints({3, 2}, {0, 1, 0, 3, 0, 1})}}},
      {"depth_to_space", {image}, {{"block_size", 2}}},
      {"space_to_depth", {image}, {{"block_size", 2}}},
      {"pixel_shuffle", {image}, {{"upscale_factor", 2}}},
      {"pixel_unshuffle", {image}, {{"downscale_factor", 2}}}};
  for (const char* mode : {"constant", "reflect", "replicate"})
    cases.push_back({"pad", {x}, {{"pad", {2, 1, 0, 3}}, {"mode", mode}}});
  return cases;
}

std::vector<GradientCase> window_cases() {
  const std::pair<std::string, Shape> x{"x", {2, 1, 4, 5}};
  const Operands odd{{"strides", {2, 3}},
                     {"pad_type", "custom"},
                     {"pad", {1, 0, 0, 1}},
                     {"dilations", {1, 2}},
                     {"groups", 2}};
  const Operands pool{{"kernel_sizes", {3, 2}},
                      {"strides", {2, 2}},
                      {"pad_type", "custom"},
                      {"pad", {1, 1, 0, 0}},
                      {"ceil_mode", true}};
  Operands unpadded = pool;
  unpadded.emplace_back("exclude_padding_from_average", true);
  const Operands factors{{"scale_factor_height", 2}, {"scale_factor_width", 3}};
  const Operands sizes{{"target_size_height", 3}, {"target_size_width", 7}};
  return {{"conv", {{"x", {2, 4, 3, 5}}, {"weight", {4, 2, 2, 2}}, {"bias", {4}}}, odd},
          {"conv",
           {{"x", {1, 2, 7}}},
           {{"pad_type", "same"}, {"strides", {2}}},
           {{"weight", {3, 2, 4}}, {"bias", {3}}}},
          {"conv", {{"x", {1, 1, 3, 3, 3}}, {"weight", {2, 1, 2, 1, 2}}}},
          {"conv_transpose", {{"x", {2, 4, 2, 2}}, {"weight", {4, 2, 2, 2}}, {"bias", {4}}}, odd},
          {"avg_pool", {x}, pool},
          {"avg_pool", {x}, unpadded},
          {"max_pool", {x}, pool},
          {"upsample_nearest_neighbor", {x}, factors},
          {"upsample_bilinear", {x}, factors},
          {"resize_nearest_neighbor", {x}, sizes},
          {"resize_bilinear", {x}, sizes}};
}

TEST(Autodiff, EveryRuleMatchesFiniteDifferences) {
  std::set<std::string, std::less<>> checked;
  for (const auto family :
       {pointwise_cases, product_cases, reduction_cases, movement_cases, window_cases}) {
    for (const GradientCase& each : family()) {
      EXPECT_NO_THROW(expect_differences_agree(each)) << each.kind;
      checked.insert(each.kind);
    }
  }
  for (const auto& rule : transforms::gradient_rules())
    EXPECT_TRUE(checked.contains(rule.first)) << rule.first;
}

TEST(Autodiff, SumsOverUsesAndGivesZerosForAnUnusedInput) {
  Builder b;
  const Var x = b.input("x", DType::fp32, {2});
  b.input("unused", DType::fp32, {3});
  const NamedTensors out =
      interpreter::run(*function_of(grad(b.build({{"y", x * x + x}}))),
                       {{"x", floats({2}, {3, -1})}, {"unused", floats({3}, {1, 1, 1})}});
  EXPECT_TRUE(is_close(out.at("y"), floats({2}, {12, 0})));
  EXPECT_TRUE(is_close(out.at("x_grad"), floats({2}, {7, -1})));
  EXPECT_TRUE(is_close(out.at("unused_grad"), floats({3}, {0, 0, 0})));
}

TEST(Autodiff, OnlyTheFirstOfEqualMaximaInAPoolHasTheGradient) {
  Builder b;
  const Var y = b.op(
      "max_pool",
      {{"x", b.input("x", DType::fp32, {1, 1, 3})}, {"kernel_sizes", {3}}, {"pad_type", "valid"}});
  const NamedTensors out = interpreter::run(*function_of(grad(b.build({{"y", y}}))),
                                            {{"x", floats({1, 1, 3}, {1, 2, 2})}});
  EXPECT_TRUE(is_close(out.at("x_grad"), floats({1, 1, 3}, {0, 1, 0})));
}

TEST(Autodiff, NamesWhatItCannotDifferentiate) {
  Builder b;
  const Var x = b.input("x", DType::fp32, {2});
  const Var other = b.input("other", DType::fp32, {2});
  b.input("count", DType::int32, {2});
  const Program program = b.build({{"y", b.unary("acos", x) * other}, {"z", x + other}});
  const auto error = [&](const GradOptions& options) {
    return error_of([&] { grad(program, options); });
  };
  EXPECT_THAT(error({.loss = "y"}), HasSubstr("acos has no gradient rule"));
  EXPECT_NO_THROW(grad(program, {.wrt = {"other"}, .loss = "y"}));
  EXPECT_THAT(error({}), HasSubstr("name the loss"));
  EXPECT_THAT(error({.wrt = {"othr"}, .loss = "z"}), HasSubstr("did you mean 'other'"));
  EXPECT_THAT(error({.wrt = {"count"}, .loss = "z"}), HasSubstr("not a float tensor"));
}

TEST(Autodiff, RefusesAGradientThroughAState) {
  Builder b;
  const Var state = b.state("s", DType::fp16, {2});
  b.write_state(state, b.input("x", DType::fp16, {2}));
  const Program program = b.build({{"y", b.read_state(state) * 2.0}});
  EXPECT_THAT(error_of([&] { grad(program); }), HasSubstr("read_state has no gradient rule"));
}

}  // namespace
}  // namespace milane::testing

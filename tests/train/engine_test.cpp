// Training on the emulator and through the stand-ins, against `cpu`.

#include "support/engine.h"

#include <cmath>
#include <span>

#include "formats/safetensors.h"
#include "support/checkpoint.h"
#include "support/expect.h"
#include "train/network/scaling.h"
#include "train/sandbox.h"

namespace milane::testing {
namespace {

/// Each has a cosine of 0.999 with its like, and the same length within 2%.
void expect_alike(const NamedTensors& actual, const NamedTensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    const std::span<const float> a = actual.at(name).values<float>();
    const std::span<const float> e = tensor.values<float>();
    double aa = 0;
    double ae = 0;
    double ee = 0;
    for (std::size_t i = 0; i < e.size(); ++i) {
      aa += double{a[i]} * a[i];
      ae += double{a[i]} * e[i];
      ee += double{e[i]} * e[i];
    }
    EXPECT_GE(ae, 0.999 * std::sqrt(aa * ee)) << name;
    EXPECT_NEAR(std::sqrt(aa), std::sqrt(ee), 0.02 * std::sqrt(ee)) << name;
  }
}

TEST(EngineTraining, GradientsMatchAtTheStartAndLater) {
  for (const char* family : {"llama", "gpt2", "qwen3"}) {
    SCOPED_TRACE(family);
    Sandbox box(family, R"({"vocab_size": 2003})");
    expect_alike(box.gradients("sim:m1"), box.gradients("cpu"));
    box.options.steps = 30;
    box.model = box.run("trained").output.string();
    expect_alike(box.gradients("sim:m4"), box.gradients("cpu"));
  }
}

TEST(EngineTraining, AVocabularyPastTheChipsLimitIsCutIntoShards) {
  Sandbox box("llama", R"({"vocab_size": 16411, "hidden_size": 16, "num_hidden_layers": 1})");
  box.write_tokens({16410, 3, 8205, 8206, 16410, 0, 9000, 3, 8205, 16000});
  box.options.batch = 1;
  expect_alike(box.gradients("sim:m1"), box.gradients("cpu"));
}

TEST(EngineTraining, LogitsFarFromZeroLoseNoPrecision) {
  Sandbox box("gpt2", R"({"tie_word_embeddings": false})");
  box.options.steps = 1;
  box.model = box.run("base").output.string();
  const fs::path file = box.folder / "base/model.safetensors";
  NamedTensors weights = formats::read_safetensors(file).tensors;
  for (const char* name : {"lm_head.weight", "transformer.ln_f.bias"}) {
    weights[name] = weights.at(name).clone();
    for (float& value : weights[name].mutable_values<float>()) value += 5;
  }
  formats::write_safetensors(file, weights);
  expect_alike(box.gradients("sim:m4"), box.gradients("cpu"));
}

TEST(EngineTraining, TheCpuCanMakeTheWeightGradientsOverSeveralPasses) {
  Sandbox box;
  box.options.weight_gradients = "cpu";
  box.options.accumulate = 2;
  expect_alike(box.gradients("sim:m4"), box.gradients("cpu"));
}

TEST(EngineTraining, LoraFollowsTheCpu) {
  Sandbox box("gpt2");
  box.options.lora = 3;
  const double expected = box.run("cpu").history.back().loss;
  box.options.device = "sim:m4";
  const TrainResult run = box.run("sim");
  EXPECT_NEAR(run.history.back().loss, expected, 1e-3 * expected);
}

TEST(EngineTraining, AnOverflowIsRedoneAndARealOneNamed) {
  Sandbox box("llama", R"({"initializer_range": 1e-4})");
  box.options.device = "sim:m4";
  // The first update makes the weights a thousand times as large as the scales expect.
  box.options.lr = 0.1;
  box.options.steps = 1;
  const std::uint64_t at_the_start = box.run("one").redone;
  box.options.steps = 2;
  const TrainResult run = box.run("two");
  EXPECT_GT(run.redone, at_the_start);
  box.options.device = "cpu";
  EXPECT_NEAR(run.history[1].loss, box.run("cpu").history[1].loss, 0.02 * run.history[1].loss);

  box.options.device = "sim:m4";
  box.options.lr = 1e6;
  EXPECT_THAT(box.error(), HasSubstr("step 2: the output of layer 0 is not finite in fp16"));
}

TEST(EngineTraining, ScalesKeepHeadroomForWhatNoWatchSees) {
  using enum training::Scales::Verdict;
  training::Scales scales(std::vector{training::Watch{.is_gradient = true}});
  // A gradient of 1, beside a hidden value that is 200 times as large.
  const auto run = [&](bool repeated) {
    scales.factors(0);
    const float peak = std::ldexp(1.0F, scales.loss_exponent());
    return scales.adapt(std::vector{peak * 200 > 65504 ? INFINITY : peak}, repeated);
  };
  EXPECT_EQ(run(false), imprecise);
  EXPECT_EQ(run(true), overflow);
  EXPECT_EQ(run(true), good);
  for (int step = 0; step < 100; ++step) EXPECT_EQ(run(false), good);
}

TEST(EngineTraining, NothingCompilesAfterTheFirstStep) {
  const EngineScope engine;
  if (!engine.has_engine()) GTEST_SKIP() << "no engine and no stand-ins";
  Sandbox box;
  const double expected = box.run("cpu").history.back().loss;
  box.options.device = "ane";
  std::vector<long> compiles;
  box.options.on_step = [&](const TrainStep&) {
    compiles.push_back(engine.has_stand_ins() ? stand_in_count("compiles") : 0);
    return true;
  };
  const TrainResult run = box.run("ane");
  EXPECT_THAT(run.device, ::testing::StartsWith("ane:"));
  EXPECT_NEAR(run.history.back().loss, expected, 1e-3 * expected);
  EXPECT_EQ(run.compiles, 4);
  EXPECT_EQ(run.compiles_after_first_step, 0);
  EXPECT_EQ(compiles.front(), compiles.back());
}

TEST(EngineTraining, Stories110mFitsTheEngine) {
  for (const char* target : {"m1", "m4"}) {
    const TrainPlan plan = plan_training("stories110m", {.seq = 256}, target);
    EXPECT_EQ(plan.parameters, 109529856);  // As llama2.c counts them.
    EXPECT_GE(plan.engine_share, 0.95);
    EXPECT_LE(plan.programs, 16);
    EXPECT_LE(plan.dispatches, 40);
    EXPECT_NEAR(plan.flops, 6.0 * 256 * 109529856, 0.1 * plan.flops);
    EXPECT_THAT(plan.text(), HasSubstr("estimated"));
  }
}

}  // namespace
}  // namespace milane::testing

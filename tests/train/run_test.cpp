// A run's folder, its resumption, its data and its faults.

#include <cmath>

#include "base/text.h"
#include "formats/safetensors.h"
#include "nn/models/parameters.h"
#include "support/checkpoint.h"
#include "support/command.h"
#include "support/expect.h"
#include "train/run/metrics.h"
#include "train/sandbox.h"
#include "train/trainer.h"

namespace milane::testing {
namespace {

void stop_after(Sandbox& box, std::int64_t last) {
  box.options.on_step = [last](const TrainStep& step) { return step.step != last; };
}

TEST(Run, LearnsAndLogsOneLineAStep) {
  Sandbox box;
  box.options.steps = 30;
  box.options.val = box.options.data;
  box.options.val_every = 20;
  box.options.val_samples = 3;
  const TrainResult run = box.run("out");
  EXPECT_NEAR(run.history[0].loss, std::log(131), 0.2);
  EXPECT_LT(run.history.back().loss, run.history[0].loss - 0.5);

  const std::vector<std::string> lines =
      split(trim(read_text(box.folder / "out/metrics.jsonl")), '\n');
  ASSERT_EQ(lines.size(), 30);
  for (int step = 1; step <= 30; ++step) {
    const Json line = parse_json(lines[step - 1], "a line");
    EXPECT_EQ(line["step"], step);
    EXPECT_TRUE(line.contains("loss") && line.contains("grad_norm") && line.contains("step_ms"));
    EXPECT_EQ(line.contains("val_loss"), step == 1 || step == 20 || step == 30);
  }
  EXPECT_THAT(read_text(box.folder / "out/report.html"), HasSubstr("<svg"));
  for (const auto& named : nn::load_checkpoint(run.output).tensors)
    EXPECT_EQ(named.second.dtype(), DType::fp32);
}

TEST(Run, TheRateWarmsUpAndFallsToATenth) {
  TrainOptions options{.steps = 15, .lr = 2, .warmup = 4};
  const auto rate = [&](std::int64_t step) { return training::learning_rate(options, step); };
  EXPECT_THAT((std::vector{rate(1), rate(4), rate(5), rate(10), rate(15)}),
              ::testing::Pointwise(::testing::DoubleNear(1e-12), {0.5, 2.0, 2.0, 1.1, 0.2}));
  options.schedule = "constant";
  EXPECT_EQ(rate(15), 2);
}

TEST(Run, PassesAndBatchAndThreadsCanBeTraded) {
  Sandbox box("gpt2");
  const NamedTensors whole = box.gradients("cpu");
  box.options.threads = 2;
  EXPECT_EQ(box.gradients("cpu"), whole);
  box.options.batch = 1;
  box.options.accumulate = 2;
  for (const auto& [name, gradient] : box.gradients("cpu"))
    EXPECT_TRUE(is_close(gradient, whole.at(name), 1e-6, 1e-4)) << name;
}

TEST(Run, ResumesBitForBit) {
  for (const auto& [device, lora] : {std::pair{"cpu", 0}, {"cpu", 2}, {"sim:m4", 0}}) {
    Sandbox box;
    box.options.device = device;
    box.options.lora = lora;
    box.options.steps = 4;
    const TrainResult whole = box.run("whole");
    stop_after(box, 2);
    EXPECT_FALSE(box.run("broken").finished());
    const fs::path log = box.folder / "broken/metrics.jsonl";
    write_file(log, read_text(log) + R"({"step":3,"loss":1})" + "\n" + R"({"step":4,"lo)");
    write_file(box.folder / "broken/.training.state.1-2-3.partial", "cut short");

    const TrainResult resumed = train(box.model, options_to_resume(box.folder / "broken").value());
    EXPECT_EQ(box.file("broken/training.state"), box.file("whole/training.state")) << device;
    EXPECT_EQ(box.file("broken/model.safetensors"), box.file("whole/model.safetensors"));
    EXPECT_EQ(split(trim(read_text(log)), '\n').size(), 4);
    for (int i = 0; i < 4; ++i) EXPECT_EQ(resumed.history.at(i).loss, whole.history[i].loss);
    EXPECT_FALSE(fs::exists(box.folder / "broken/.training.state.1-2-3.partial"));
  }
}

TEST(Run, SavesBeforeAnExceptionOfTheCallerGoesOn) {
  Sandbox box;
  box.options.on_step = [](const TrainStep&) -> bool { throw std::range_error("stop"); };
  EXPECT_THROW(box.run("out"), std::range_error);
  EXPECT_EQ(training::parse_state(box.file("out/training.state"), "state").optimizer.steps, 1);
}

TEST(Run, RefusesBadDataBeforeAnyWork) {
  Sandbox box;
  box.write_tokens({1, 2, 3, 4, 5, 6, 7, 8, 9});
  EXPECT_THAT(box.error(), HasSubstr("it has 9 tokens, and one window of --seq 9 needs 10"));
  box.write_tokens({1, 2, 3, 4, 5, 6, 7, 8, 9, 131});
  EXPECT_THAT(box.error(), HasSubstr("the token 131 at position 9 is outside"));
  write_file(box.options.data, "odd");
  EXPECT_THAT(box.error(), HasSubstr("odd number of bytes"));
  box.options.data = box.folder / "words.txt";
  write_file(box.options.data, "some words");
  EXPECT_THAT(box.error(), HasSubstr("--tokenizer"));
  box.options.beta2 = 1;
  EXPECT_THAT(box.error(), HasSubstr("--betas"));
  EXPECT_FALSE(fs::exists(box.folder / "out"));

  Sandbox exact;
  exact.write_tokens({1, 2, 3, 4, 5, 6, 7, 8, 9, 130});
  EXPECT_TRUE(exact.run("out").finished());
}

TEST(Run, RefusesAFolderThatIsNotItsOwn) {
  Sandbox box;
  box.options.on_step = [&](const TrainStep&) {
    TrainOptions rival = options_to_resume(box.options.output).value();
    EXPECT_THAT(error_of([&] { train(box.model, rival); }), HasSubstr("another run is writing"));
    return false;
  };
  box.run("out");
  const Tensor before = box.file("out/training.state").clone();
  EXPECT_THAT(box.error(), HasSubstr("holds another run"));
  box.options.resume = true;
  box.options.lora = 2;
  EXPECT_THAT(box.error(), HasSubstr("different model"));
  box.options.lora = 0;
  write_file(box.model, tiny_config("llama", R"({"rms_norm_eps": 0.01})"));
  EXPECT_THAT(box.error(), HasSubstr("different model"));
  EXPECT_EQ(box.file("out/training.state"), before);
  EXPECT_THAT(error_of([&] { box.run("."); }), HasSubstr("already holds a config.json"));
}

TEST(Run, ALossThatIsNotFiniteLeavesTheLastCheckpoint) {
  Sandbox box;
  box.options.steps = 2;
  box.run("out");
  const Tensor before = box.file("out/model.safetensors").clone();
  box.options.resume = true;
  box.options.steps = 9;
  box.options.lr = 1e30;
  EXPECT_THAT(box.error(), ::testing::ContainsRegex("not finite.*last checkpoint: step 2"));
  EXPECT_EQ(box.file("out/model.safetensors"), before);
}

TEST(Run, ReadsTextAndJsonlAsPeopleSaveThem) {
  Sandbox box;
  write_checkpoint(box.folder / "base", tiny_config("llama"));
  box.model = (box.folder / "base").string();
  box.options.steps = 1;
  const auto loss_on = [&](const std::string& name, std::string_view text) {
    box.options.data = box.folder / name;
    write_file(box.options.data, text);
    return box.run(name + ".out").history[0].loss;
  };
  EXPECT_EQ(loss_on("a.txt", "one line\nand the next\n"),
            loss_on("b.TXT", "\xEF\xBB\xBFone line\r\nand the next\r\n"));
  EXPECT_EQ(
      loss_on("a.jsonl", "{\"text\": \"a question\"}\n{\"text\": \"more\"}\n"),
      loss_on("b.JSONL", "\r\n{\"prompt\": \"a qu\", \"completion\": \"estion\"}\r\n\r\n\"more\""));
  EXPECT_EQ(loss_on("d.json", R"([{"text": "a question"}, {"text": "more"}])"),
            loss_on("d.jsonl", "\"a question\"\n\"more\"\n"));
  EXPECT_TRUE(fs::exists(box.folder / "a.txt.out/tokenizer.json"));
  EXPECT_THAT(error_of([&] { loss_on("c.jsonl", "{\"text\": \"a\"}\n\n{\"body\": \"b\"}"); }),
              ::testing::ContainsRegex("line 3.* needs \"text\""));
}

TEST(State, TheStoredSampleOpensAndCarriesOn) {
  const fs::path sample = source_folder() / "tests/train/data/version-1";
  const training::TrainingState state =
      training::parse_state(map_file(sample / "training.state"), "the sample");
  EXPECT_EQ(state.optimizer.steps, 2);
  EXPECT_EQ(state.weights.at("model.embed_tokens.weight").shape(), (Shape{8, 4}));

  Sandbox box;
  fs::copy(sample, box.folder / "out");
  box.write_tokens({1, 2, 3, 4, 5});
  TrainOptions options = options_to_resume(box.folder / "out").value();
  options.data = box.options.data;
  options.steps = 3;
  EXPECT_TRUE(train((sample / "config.json").string(), options).finished());
}

TEST(State, ANewerOrDamagedOneIsRefused) {
  Sandbox box;
  box.options.steps = 1;
  box.run("out");
  box.options.resume = true;
  Tensor bytes = box.file("out/training.state").clone();
  bytes.mutable_bytes().back() ^= std::byte{1};
  write_file(box.folder / "out/training.state", bytes.bytes());
  EXPECT_THAT(box.error(), HasSubstr("damaged"));
  formats::write_safetensors(box.folder / "out/training.state", {},
                             {{"milane", R"({"format_version": 2})"}});
  EXPECT_THAT(box.error(), HasSubstr("version 2"));
}

}  // namespace
}  // namespace milane::testing

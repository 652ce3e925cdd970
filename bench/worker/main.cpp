// Our side of a race. bench/harness.py describes what it reads and prints.
#include <fmt/core.h>

#include <cstdio>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "formats/numpy.h"
#include "milane/builder.h"
#include "milane/model.h"
#include "train/trainer.h"
#include "worker/peak.h"

namespace milane::bench {
namespace {

constexpr const char* kUsage = R"(usage: milane_bench_worker THREADS DEVICE peak
       milane_bench_worker THREADS DEVICE model RESULT.npz INPUTS.npz MODEL
       milane_bench_worker THREADS DEVICE linear RESULT.npz X_AND_WEIGHT.npz
       milane_bench_worker THREADS DEVICE train RESULT.npz TOKENS.bin MODEL
)";

void serve(double start_seconds, double flops, FunctionRef<void()> work) {
  fmt::print("{{\"start_seconds\": {}, \"flops\": {}}}\n", start_seconds, flops);
  for (std::int64_t repeats = 0; std::fflush(stdout) == 0 && std::cin >> repeats;) {
    const Stopwatch clock;
    for (std::int64_t i = 0; i < repeats; ++i) work();
    fmt::print("{:.9f}\n", clock.seconds());
  }
}

void serve_peak(ThreadPool& pool) {
  constexpr std::int64_t kSteps = 1 << 20;
  serve(0, pool.size() * saturate_fma(kSteps),
        [&] { pool.run(pool.size(), [](std::int64_t, int) { saturate_fma(kSteps); }); });
}

void serve_model(const NamedTensors& inputs, const std::string& result, FunctionRef<Model()> load) {
  const Stopwatch clock;
  const Model model = load();
  const Binding binding = model.bind();
  for (const Port& port : model.inputs()) binding.buffer(port.name).write(inputs.at(port.name));
  binding.run();
  const double start_seconds = clock.seconds();

  NamedTensors outputs;
  for (const Port& port : model.outputs()) outputs[port.name] = binding.buffer(port.name).read();
  formats::write_npz(result, outputs);
  double flops = 0;
  for (const Placement::Segment& segment : model.placement().segments) flops += segment.flops;
  serve(start_seconds, flops, [&] { binding.run(); });
}

Program linear_program(const Tensor& x, const Tensor& weight) {
  Builder b;
  return b.build({{"output", b.linear(b.input("x", x.dtype(), x.shape()), b.constant(weight))}});
}

void serve_training(const std::string& model, const TrainOptions& options,
                    const std::string& result) {
  const Stopwatch clock;
  const training::Source source = training::open_source(model, options);
  const nn::Config& config = source.checkpoint.config;
  const training::Corpus data(options.data, config, options.seq + 1,
                              [&] { return source.load_tokenizer(); });
  training::Ranks alone;
  training::Trainer trainer(source.checkpoint, options, alone);
  const TrainStep first = trainer.step(data);
  const double start_seconds = clock.seconds();

  formats::write_npz(result, {{"loss", Tensor::scalar(DType::fp32, first.loss)},
                              {"grad_norm", Tensor::scalar(DType::fp32, first.grad_norm)}});
  // Six for each weight and token, and twelve for each pair of tokens in each layer's channels.
  const std::int64_t a_token = 6 * plan_training(model, options).parameters +
                               12 * config.layers * config.width * options.seq;
  serve(start_seconds, static_cast<double>(a_token * options.seq), [&] { trainer.step(data); });
}

bool run(const std::vector<std::string>& words) {
  if (words.size() < 3) return false;
  const ModelOptions options{.device = words[1], .threads = std::stoi(words[0])};
  if (words[2] == "peak") {
    serve_peak(ThreadPool::shared(options.threads));
  } else if (words[2] == "model" && words.size() == 6) {
    serve_model(formats::read_npz(words[4]), words[3],
                [&] { return Model::load(words[5], options); });
  } else if (words[2] == "linear" && words.size() == 5) {
    const NamedTensors inputs = formats::read_npz(words[4]);
    serve_model(inputs, words[3], [&] {
      return Model(linear_program(inputs.at("x"), inputs.at("weight")), options);
    });
  } else if (words[2] == "train" && words.size() == 6) {
    serve_training(words[5],
                   {.data = words[4],
                    .seq = 256,
                    .schedule = "constant",
                    .device = options.device,
                    .threads = options.threads},
                   words[3]);
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace milane::bench

int main(int argc, char** argv) {
  try {
    if (milane::bench::run({argv + 1, argv + argc})) return 0;
    std::fputs(milane::bench::kUsage, stderr);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  return 2;
}

// An experiment is one function, and one row of the table at the end.

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <future>
#include <random>
#include <span>
#include <thread>

#include "apple/probing/core_ml.h"
#include "base/interrupt.h"
#include "base/stopwatch.h"
#include "lab/bench/rig.h"
#include "lab/compare/difference.h"
#include "lab/inputs.h"
#include "lab/probe/meter.h"
#include "mil/flops.h"

namespace milane::lab {
namespace {

using engine::Workload;

double in_ms(const BenchResult::Timing& timing) { return timing.ms; }
double in_tflops(const BenchResult::Timing& timing) { return timing.flops / timing.ms / 1e9; }
double in_gbps(const BenchResult::Timing& timing) { return timing.bytes / timing.ms / 1e6; }

Workload relu_of(int rows, int width, std::string_view timer) {
  return {"relu", fmt::format("M={};N={};io=fp16;timer={}", rows, width, timer)};
}

Workload matmul_of(int m, int k, int n) {
  return {"matmul", fmt::format("M={};K={};N={};io=fp16;timer=eval", m, k, n)};
}

struct Convolutions {
  int channels = 0;
  int height = 1;
  int width = 64;
  int kernel = 1;
  int depth = 1;
};

Workload convs_of(const Convolutions& c, std::string precision = "fp16") {
  return {c.depth == 1 ? "conv" : "conv_chain",
          fmt::format("B=1;C={};H={};W={};k={};stride=1;pad={};depth={};io=fp16;timer=eval",
                      c.channels, c.height, c.width, c.kernel, c.kernel / 2, c.depth),
          std::move(precision)};
}

void dispatch_floor(Rig& rig) {
  for (const int rows : {1, 16, 256, 4096}) {
    rig.plot("buffers filled", rows * 1024, relu_of(rows, 1024, "eval"), in_ms);
    rig.plot("with copies", rows * 1024, relu_of(rows, 1024, "call"), in_ms);
  }
}

void compile_time(Rig& rig) {
  for (const int depth : {1, 8, 32}) {
    // Weights that no cache has seen.
    const Program program = make_workload(convs_of({.channels = 256, .depth = depth}),
                                          engine::Weights::random, std::random_device()());
    for (const char* series : {"cold", "cached"}) {
      const Stopwatch watch;
      const Model model = rig.load(program, true);
      rig.plot(series, depth, watch.milliseconds());
    }
  }
}

void matmul_against_conv(Rig& rig) {
  for (const int n : {256, 512, 1024, 2048, 4096}) {
    rig.plot("matmul, 256 rows", n, matmul_of(256, n, n), in_tflops);
    rig.plot("1x1 conv, 256 wide", n, convs_of({.channels = n, .width = 256}), in_tflops);
    rig.plot("square matmul", n, matmul_of(n, n, n), in_tflops);
  }
}

void weight_streaming(Rig& rig) {
  for (const int n : {512, 1024, 2048, 4096, 8192})
    rig.plot("matmul, 1 row", 2.0 * n * n / (1 << 20), matmul_of(1, n, n), in_gbps);
}

void memory_cliff(Rig& rig) {
  // Few channels make little arithmetic for each byte, so that streaming shows.
  for (const int height : {8, 16, 32, 64, 96, 128, 192, 256, 512}) {
    const Convolutions chain{.channels = 64, .height = height, .width = 256, .depth = 32};
    rig.plot("32 convs of 64 channels", height / 32.0, convs_of(chain), in_tflops);
  }
}

void graph_depth(Rig& rig) {
  for (const int depth : {1, 2, 4, 8, 16, 32, 64, 128})
    rig.plot("512 channels, 64 wide", depth, convs_of({.channels = 512, .depth = depth}),
             in_tflops);
}

void channel_count(Rig& rig) {
  for (const int channels : {16, 32, 64, 128, 256, 512}) {
    for (const int kernel : {1, 3}) {
      const Convolutions chain{channels, 32, 32, kernel, 4};
      rig.plot(fmt::format("4 convs, {0}x{0}", kernel), channels, convs_of(chain), in_tflops);
    }
  }
}

void int8_against_fp16(Rig& rig) {
  for (const int depth : {4, 16, 64}) {
    const Convolutions chain{.channels = 512, .height = 64, .depth = depth};
    rig.plot("fp16", depth, convs_of(chain), in_tflops);
    rig.plot("int8", depth, convs_of(chain, "w8a8"), in_tflops);
    if (rig.chip() != nullptr && rig.chip()->rated_tops > 0)
      rig.plot("rated by Apple", depth, rig.chip()->rated_tops, true);
  }
}

void queue_depth(Rig& rig) {
  constexpr std::size_t kRequests = 128;
  const Model model = rig.load(make_workload(convs_of({.channels = 256}), engine::Weights::random));
  for (const std::size_t depth : {1, 2, 4, 8, 16, 32}) {
    std::vector<Binding> bindings;
    while (bindings.size() < depth) bindings.push_back(Rig::bind(model));
    const double ms = median_ms([&] {
      std::vector<std::future<void>> pending(depth);
      for (std::size_t request = 0; request < kRequests + depth; ++request) {
        std::future<void>& slot = pending[request % depth];
        if (slot.valid()) slot.get();
        if (request < kRequests) slot = bindings[request % depth].submit();
      }
    });
    rig.plot("a conv of 256 channels", static_cast<double>(depth), 1000 * kRequests / ms);
  }
}

constexpr double kMeterTimeLimit = 60;

// The counters are the whole machine's, so what it draws at rest is taken off.
void efficiency(Rig& rig) {
  const char* part = rig.chip() != nullptr ? "ANE" : "CPU";
  Meter meter(kMeterTimeLimit);
  std::this_thread::sleep_for(std::chrono::milliseconds(250));
  const PowerSample idle = meter.read();
  for (const int channels : {32, 128, 256}) {
    const Program program =
        make_workload(convs_of({channels, 16, 32, 3, 4}), engine::Weights::random);
    const Binding binding = Rig::bind(rig.load(program));
    binding.run();
    meter.read();
    double flops = 0;
    for (const Stopwatch clock; clock.seconds() < 0.5; poll_interrupt()) {
      binding.run();
      flops += mil::flops(*program.module().function());
    }
    const PowerSample busy = meter.read();
    const double joules =
        joules_of(busy, part) - joules_of(idle, part) * busy.seconds / idle.seconds;
    if (joules <= 0)
      return rig.remark(
          fmt::format("unavailable: the {} energy counter did not rise under load", part));
    rig.plot("4 convs, 3x3", channels, flops / joules / 1e9);
  }
  rig.remark(fmt::format(
      "The energy is that of IOReport's {} counters. Published, for 16 such convs and the whole "
      "package: 2063 GFLOP/s/W on M1 and 2289 on M5 (github.com/sbryngelson/ane-guide, chapter "
      "10).",
      part));
}

void core_ml_overhead(Rig& rig) {
  for (const int depth : {1, 8, 32}) {
    const Program program =
        make_workload(convs_of({.channels = 256, .depth = depth}), engine::Weights::random);
    const TemporaryFolder folder;
    program.save(folder / "model.mlpackage");
    const apple::CoreMlModel theirs(folder / "model.mlpackage", rig.chip() != nullptr);
    const Model ours = rig.load(program);
    const NamedTensors inputs = seeded_inputs(ours.inputs());
    const auto through_core_ml = [&] { return theirs.predict("x", inputs.at("x"), "y"); };
    const std::string mismatch =
        judge_output("y", through_core_ml(), ours.predict(inputs).at("y"), {}).mismatch;
    if (!mismatch.empty()) return rig.remark("left out: Core ML's answer differs: " + mismatch);
    rig.plot("milane", depth, median_ms([&] { ours.predict(inputs); }));
    rig.plot("Core ML", depth, median_ms([&] { through_core_ml(); }));
  }
  if (rig.chip() != nullptr) rig.remark("Core ML may keep a small program on the CPU.");
}

}  // namespace

std::span<const ExperimentDefinition> all_experiments() {
  static const std::vector<ExperimentDefinition> experiments = {
      {"dispatch", "The dispatch floor: one relu", "elements", "ms", dispatch_floor},
      {"compile", "Compiling and loading", "convs", "ms", compile_time, true},
      {"products", "matmul against 1x1 conv", "channels", "TFLOP/s", matmul_against_conv},
      {"weights", "Streaming weights", "MiB of weights", "GB/s", weight_streaming},
      {"cliff", "The on-chip memory cliff", "MiB an activation", "TFLOP/s", memory_cliff},
      {"depth", "Graph depth", "convs", "TFLOP/s", graph_depth},
      {"channels", "Channel count, on 32x32", "channels", "TFLOP/s", channel_count},
      {"int8", "fp16 against int8: 512 channels, 64x64", "convs", "TOPS", int8_against_fp16},
      {"queue", "Queue depth", "requests in flight", "evaluations/s", queue_depth, true},
      {"power", "FLOPs per watt, on 16x32", "channels", "GFLOP/s/W", efficiency, true, true},
      {"coreml", "The same program through Core ML", "convs", "ms", core_ml_overhead, true, true},
  };
  return experiments;
}

}  // namespace milane::lab

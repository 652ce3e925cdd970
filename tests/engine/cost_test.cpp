#include "engine/cost/cost.h"

#include <fmt/core.h>

#include "base/random.h"
#include "engine/cost/calibrate.h"
#include "support/expect.h"

namespace milane::engine {
namespace {

using testing::HasSubstr;

Workload timed_matmul(int m, int k, int n, std::string_view timer = "eval") {
  return {"matmul", fmt::format("M={};K={};N={};timer={}", m, k, n, timer)};
}

Workload timed_conv(int channels, int side, int k, int depth, std::string_view more = "") {
  return {"conv_chain", fmt::format("B=1;C={0};H={1};W={1};k={2};stride=1;pad={3};depth={4};{5}",
                                    channels, side, k, k / 2, depth, more)};
}

Workload in_int8(Workload workload) {
  workload.precision = "w8a8";
  return workload;
}

Cost cost_on(std::string_view chip, const Workload& workload) {
  const Program program = make_workload(workload, Weights::shapes_only);
  return estimate_cost(*program.module().function(), find_chip(chip));
}

TEST(Cost, NamesWhatBoundsAProgram) {
  EXPECT_EQ(cost_on("m1", timed_matmul(1, 64, 64)).bound, Bound::dispatch);
  EXPECT_EQ(cost_on("m1", timed_matmul(1, 4096, 4096)).bound, Bound::weights);
  EXPECT_EQ(cost_on("m1", timed_conv(256, 32, 3, 16)).bound, Bound::compute);
  EXPECT_EQ(cost_on("m1", {"relu", "M=4096;N=4096"}).bound, Bound::activations);
}

TEST(Cost, CountsASharedRecordOnce) {
  EXPECT_EQ(cost_on("m4", timed_conv(512, 8, 1, 10)).weight_bytes, 10 * 512 * 512 * 2);
  EXPECT_EQ(cost_on("m4", timed_conv(512, 8, 1, 10, "weights=aliased")).weight_bytes,
            512 * 512 * 2);
}

TEST(Cost, StreamsInt8WeightsOnlyWhereTheChipDoes) {
  const Workload workload = in_int8(timed_matmul(1, 1024, 1024));
  EXPECT_EQ(cost_on("m1", workload).weight_bytes, 2 << 20);
  EXPECT_NEAR(cost_on("m2", workload).weight_bytes, 1 << 20, 16);
}

TEST(Cost, FusesABiasAndAnActivationIntoTheProduct) {
  Builder b;
  const Var x = b.input("x", DType::fp16, {64, 64});
  const Var product = b.matmul(x, b.constant(Tensor(DType::fp16, {64, 64})));
  const Var y = b.unary("relu", product + b.constant(Tensor(DType::fp16, {64}))) + x;
  const Program program = b.build({{"y", y}});
  const Cost cost = estimate_cost(*program.module().function(), find_chip("m4"));
  ASSERT_EQ(cost.ops.size(), 2);
  EXPECT_EQ(cost.ops[0].op->kind, "matmul");
  EXPECT_EQ(cost.activation_bytes, 2 * 64 * 64 * 2);
}

TEST(Cost, HasParametersForEveryChip) {
  for (const Chip& chip : all_chips())
    for (const auto& field : kCostFields) EXPECT_GT(fitted_parameters(chip).*field.second, 0);
}

std::vector<Timing> synthetic_timings(const CostParameters& truth, double noise) {
  std::vector<Workload> workloads;
  for (const int n : {64, 256, 1024, 4096, 8192}) {
    workloads.insert(workloads.end(), {timed_matmul(1, n, n), timed_matmul(n, n, n),
                                       timed_matmul(n, 256, 256, "call"),
                                       Workload{"relu", fmt::format("M={};N=8192", n)}});
  }
  for (const int depth : {4, 8, 16}) {
    workloads.insert(workloads.end(), {timed_conv(512, 32, 1, depth), timed_conv(256, 32, 3, depth),
                                       in_int8(timed_conv(512, 32, 1, depth))});
  }
  Random random(1);
  std::vector<Timing> timings;
  for (const Workload& workload : workloads) {
    const double ms = estimate_timing(workload, find_chip("m4"), truth);
    timings.push_back({"m4", "", workload, ms * (1 + noise * random.normal())});
  }
  return timings;
}

TEST(Calibration, RecoversTheParametersOfSyntheticTimings) {
  const CostParameters truth{0.31, 7.5, 33, 70, 18, 0.7, 1.4, 1.3};
  for (const double noise : {0.0, 0.02}) {
    std::vector<Timing> timings = synthetic_timings(truth, noise);
    timings[5].latency_ms *= 4;  // A stray run.
    const Calibration fit = calibrate(find_chip("m4"), parse_timings(timings_csv(timings), "t.csv"),
                                      fitted_parameters, "t.csv");
    EXPECT_EQ(fit.timings, timings.size());
    for (const auto& field : kCostFields) {
      EXPECT_NEAR(fit.parameters.*field.second / truth.*field.second, 1, 0.02 + 3 * noise)
          << field.first;
    }
  }
}

TEST(Calibration, NamesWhatItCannotUse) {
  const auto error = [](const std::string& row) {
    return testing::error_of([&] {
      calibrate(find_chip("m4"),
                parse_timings("chip,workload,shape_spec,latency_ms\n" + row, "t.csv"),
                fitted_parameters, "t.csv");
    });
  };
  EXPECT_THAT(error("m1,relu,M=1;N=1,0.1"), HasSubstr("no timing whose chip is m4"));
  EXPECT_THAT(error("m4,relu,M=1;N=1,fast"), HasSubstr("t.csv:2: latency_ms is 'fast'"));
  EXPECT_THAT(error("\nm4,matmul,M=1;N=1,0.1"), HasSubstr("t.csv:3: matmul needs K"));
  EXPECT_THAT(error("m4,fft,M=1,0.1"), HasSubstr("'fft'"));
  EXPECT_THAT(testing::error_of([] { parse_timings("a,b\n1,2", "t.csv"); }),
              HasSubstr("no header"));
}

TEST(Timings, AreReadAsSpreadsheetsSaveThem) {
  for (const char* csv : {
           "chip,workload,shape_spec,latency_ms\r\n\r\nm4,relu,M=1;N=2,0.25\r\n,,,\r\n",
           "My timings\nLatency ms; Chip; Workload; Shape_Spec\n0,25; m4; relu; \"M=1;N=2\"",
           "chip;workload;shape_spec;latency_ms\rm4;relu;M=1;N=2;0.25\r",
           "chip\tworkload\tshape_spec\tlatency_ms\nm4\trelu\tM=1;N=2\t2.5e-1\n",
       }) {
    const std::vector<Timing> timings = parse_timings(csv, "t.csv");
    ASSERT_EQ(timings.size(), 1) << csv;
    EXPECT_EQ(timings[0].chip, "m4");
    EXPECT_EQ(timings[0].workload.shape_spec, "M=1;N=2");
    EXPECT_EQ(timings[0].latency_ms, 0.25);
  }
}

}  // namespace
}  // namespace milane::engine

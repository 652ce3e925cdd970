#include "milane/bench.h"

#include "base/json.h"
#include "engine/cost/calibrate.h"
#include "lab/bench/rig.h"
#include "support/expect.h"

namespace milane {
namespace {

using testing::HasSubstr;

TEST(Bench, OnSimGivesLabelledEstimatesThatCalibrateBack) {
  const BenchResult result = bench({.device = "sim:m4"});
  for (const std::string& form : {result.text(), result.csv(), result.html()}) {
    EXPECT_THAT(form, HasSubstr("estimated"));
    EXPECT_THAT(form, ::testing::Not(HasSubstr("Measured on")));
  }
  EXPECT_THAT(result.text(), HasSubstr("rated by Apple"));
  EXPECT_EQ(parse_json(result.json(), "report")["experiments"].size(),
            lab::all_experiments().size());

  // The study must pin the parameters down, from however far away the fit starts.
  const engine::Chip& chip = engine::find_chip("m4");
  const engine::Calibration fit = engine::calibrate(
      chip, engine::parse_timings(result.csv(), "csv"),
      [](const engine::Chip&) { return engine::published_parameters(engine::find_chip("m1")); },
      "csv");
  for (const auto& [name, field] : engine::kCostFields)
    EXPECT_NEAR(fit.parameters.*field / engine::fitted_parameters(chip).*field, 1, 0.05) << name;
}

TEST(Bench, OnADeviceMeasures) {
  const BenchOptions options{.device = "cpu"};
  lab::Rig rig(options);
  rig.run({"tiny", "Tiny", "n", "ms", [](lab::Rig& on) {
             const auto ms = [](const BenchResult::Timing& timing) { return timing.ms; };
             on.plot("small", 1,
                     {"conv_chain", "B=1;C=4;H=2;W=2;k=3;stride=1;pad=1;depth=2", "w8a8"}, ms);
             on.plot("huge", 2, {"matmul", "M=65536;K=16384;N=16384"}, ms);
           }});
  const BenchResult result = rig.take_result();
  ASSERT_EQ(result.timings.size(), 1);
  EXPECT_GT(result.timings[0].ms, 0);
  EXPECT_EQ(result.timings[0].flops, 2 * 2 * 16 * 36);
  EXPECT_THAT(result.csv(), HasSubstr("measured by milane bench on cpu"));
  EXPECT_THAT(result.text(), HasSubstr("huge at 2 would take too long"));
}

TEST(Bench, NamesItsExperiments) {
  EXPECT_THAT(testing::error_of([] { bench({.only = {"speed"}}); }),
              HasSubstr("dispatch, compile"));
}

}  // namespace
}  // namespace milane

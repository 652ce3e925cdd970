#include "apple/probing/core_ml.h"
#include "lab/probe/probed.h"
#include "milane/bench.h"
#include "milane/builder.h"

namespace milane::testing {
namespace {

TEST_F(Probed, CoreMlGivesTheAnswerThroughPaddedRows) {
  Builder b;
  const TemporaryFolder folder;
  b.build({{"y", b.unary("abs", b.input("x", DType::fp16, {1, 2, 1, 3}))}})
      .save(folder / "abs.mlpackage");
  const apple::CoreMlModel model(folder / "abs.mlpackage", true);
  EXPECT_EQ(model.predict("x", halves({1, 2, 1, 3}, {1, -2, 3, -4, 5, -6}), "y"),
            halves({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_THAT(error_of([&] { model.predict("z", halves({1, 1, 1, 1}, {1}), "y"); }),
              HasSubstr("required feature"));
}

TEST_F(Probed, BenchOutlivesTheFrameworksThatItAsks) {
  const ScopedVariable fault("MILANE_STANDIN_FAULT", "subscribe=crash,coreml.compile=refuse");
  const std::string text = bench({.device = "cpu", .only = {"power", "coreml"}}).text();
  EXPECT_THAT(text, HasSubstr("with stand-in frameworks"));
  EXPECT_THAT(text, HasSubstr("left out: IOReport gave no reading"));
  EXPECT_THAT(text, HasSubstr("left out: Failed to read model package"));
}

}  // namespace
}  // namespace milane::testing

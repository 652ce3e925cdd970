#include "base/file.h"
#include "base/json.h"
#include "support/command.h"
#include "support/expect.h"

namespace milane {
namespace {

using testing::HasSubstr;
using testing::run_milane;

std::string model_of_one_op(const TemporaryFolder& folder, const std::string& call) {
  write_file(folder / "model.mil",
             "program(1.3) { func main<ios18>(tensor<fp16, [32]> x) { "
             "tensor<fp16, [32]> y = " +
                 call + "; } -> (y); }");
  return folder / "model.mil";
}

TEST(CheckCommand, ExitsByItsVerdict) {
  const TemporaryFolder folder;
  const std::string model = model_of_one_op(folder, "softplus(x = x)");
  const testing::Outcome warned = run_milane({"check", model, "--target", "m1,m4"});
  EXPECT_EQ(warned.status, 0);
  EXPECT_THAT(warned.err, HasSubstr("warning[softplus-overflow]"));
  EXPECT_THAT(warned.out, HasSubstr("m4 (h16): 100.0% of the FLOPs"));
  EXPECT_EQ(run_milane({"check", model, "--fail-on", "warning"}).status, 1);
  EXPECT_EQ(run_milane({"check", model, "--target", "m9"}).status, 2);
  EXPECT_THAT(run_milane({"check", model, "--shape", "x=big"}).err, HasSubstr("NAME=1x3x224x224"));
}

TEST(CheckCommand, HasDiagnosticsForInvalidAndUnreadablePrograms) {
  const TemporaryFolder folder;
  for (const auto& [call, status] : {std::pair{"rms_norm(x = x)", 1}, {"relu(x = ", 2}}) {
    const testing::Outcome outcome = run_milane({"check", model_of_one_op(folder, call), "--json"});
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(parse_json(outcome.out, "stdout")["diagnostics"][0]["level"], "error");
  }
}

TEST(BenchCommand, WritesACsvThatEstimateReads) {
  const TemporaryFolder folder;
  const std::string csv = folder / "t.csv";
  ASSERT_EQ(run_milane({"bench", "--device", "sim:m2", "--only", "dispatch", "--csv", csv,
                        "--report", folder / "t.html"})
                .status,
            0);
  EXPECT_THAT(read_text(folder / "t.html"), HasSubstr("<svg"));
  const testing::Outcome outcome = run_milane(
      {"estimate", model_of_one_op(folder, "relu(x = x)"), "--target", "m2", "--calibration", csv});
  EXPECT_THAT(outcome.out, HasSubstr("Fitted to 8 timings"));
}

}  // namespace
}  // namespace milane

#include "milane/check.h"

#include <fmt/core.h>

#include "base/file.h"
#include "base/json.h"
#include "engine/compiled_folder.h"
#include "engine/lowering/lower.h"
#include "formats/blob.h"
#include "milane/estimate.h"
#include "support/expect.h"

namespace milane {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Checks programs that are written as text, from an input `x` to an output `y`.
class Check : public ::testing::Test {
 protected:
  fs::path write(std::string_view body, std::string_view x = "tensor<fp16, [1, 32]>") const {
    write_file(
        folder_ / "model.mil",
        fmt::format("program(1.3) {{\nfunc main<ios18>({} x) {{\n{}\n}} -> (y);\n}}", x, body));
    return folder_ / "model.mil";
  }

  /// "error[rule]" for each group but the notes.
  static std::vector<std::string> verdicts(const CheckResult& result) {
    std::vector<std::string> all;
    for (const CheckResult::Group& group : result.groups) {
      const Diagnostic& diagnostic = group.diagnostic;
      if (diagnostic.level != Level::note)
        all.push_back(fmt::format("{}[{}]", name_of(diagnostic.level), diagnostic.rule));
    }
    return all;
  }

  TemporaryFolder folder_;
};

constexpr std::string_view kScaledFloor =
    "tensor<fp16, [1, 32]> whole = floor(x = x);\n"
    "tensor<fp16, [1, 32]> y = mul(x = whole, y = fp16(3));";
constexpr std::string_view kSoftplus = "tensor<fp16, [1, 32]> y = softplus(x = x);";
constexpr std::string_view kProductThenMod =
    "tensor<fp16, [32, 32]> w = const()[val = tensor<fp16, [32, 32]>(BLOBFILE("
    "path = string(\"@model_path/weights/weight.bin\"), offset = uint64(64)))];\n"
    "tensor<fp16, [1, 32]> h = linear(x = x, weight = w);\n"
    "tensor<fp16, [1, 32]> y = mod(x = h, y = x);";

TEST_F(Check, ReadsLikeACompiler) {
  const CheckResult result = check(write(kScaledFloor), {.targets = {"m5"}});
  EXPECT_FALSE(result.passed());
  EXPECT_THAT(
      result.text(),
      HasSubstr(
          "error[rounding-drops-scale]: on M5 a scalar multiply after floor is dropped\n    4 |"));
  EXPECT_THAT(result.text(), HasSubstr("full shape; `milane compile` mends this"));
  const Json diagnostic = parse_json(result.json(), "report")["diagnostics"][0];
  EXPECT_EQ(diagnostic["op"], "y");
  EXPECT_EQ(diagnostic["location"]["line"], 4);
  EXPECT_EQ(diagnostic["mended"], true);
  EXPECT_THAT(diagnostic["source"].get<std::string>(), HasSubstr("ANEForge/issues/112"));
}

TEST_F(Check, GroupsRepeatsAndSaysOnceWhatChipsShare) {
  const CheckResult result = check(write("tensor<fp16, [1, 32]> a = softplus(x = x);\n"
                                         "tensor<fp16, [1, 32]> y = softplus(x = a);"),
                                   {.targets = {"m1", "m4", "a17"}});
  ASSERT_EQ(result.groups.size(), 1);
  EXPECT_EQ(result.groups[0].repeats.size(), 1);
  EXPECT_THAT(result.groups[0].targets, ElementsAre("m1", "m4", "a17"));
  EXPECT_THAT(result.text(), HasSubstr("a17 (h16, limits inferred)"));
}

TEST_F(Check, FailsAsAsked) {
  const fs::path model = write(kSoftplus);
  EXPECT_TRUE(check(model).passed());
  EXPECT_FALSE(check(model, {.fail_on = Level::warning}).passed());
  EXPECT_TRUE(check(model, {.fail_on = Level::warning, .allow = {"softplus-overflow"}}).passed());
  EXPECT_THAT(testing::error_of([&] { check(model, {.allow = {"softplus-overflo"}}); }),
              HasSubstr("did you mean"));
}

TEST_F(Check, LetsRealDataDecide) {
  const auto on = [&](std::string_view body, double x) {
    return check(write(body),
                 {.targets = {"m5"}, .inputs = {{"x", Tensor::full(DType::fp32, {1, 32}, x)}}});
  };
  EXPECT_TRUE(on(kSoftplus, 10).groups.empty());
  EXPECT_THAT(on(kSoftplus, 12).text(), HasSubstr("the data reach 12"));
  const std::string_view exp = "tensor<fp16, [1, 32]> y = exp(x = x);";
  EXPECT_TRUE(check(write(exp)).groups.empty());
  EXPECT_TRUE(on(exp, 11).groups.empty());
  EXPECT_THAT(on(exp, 12).text(), HasSubstr("note[fp16-overflow]"));
  EXPECT_THAT(testing::error_of([&] { on(kProductThenMod, 1); }), HasSubstr("needs the weights"));
}

TEST_F(Check, PlacesOpsOnBothRoutesWithoutWeights) {
  for (const std::string route : {"direct", "coreml"}) {
    const CheckResult result = check(write(kProductThenMod),
                                     {.targets = {"m4"}, .route = route, .min_engine_share = 0.99});
    const Placement& placement = result.targets.at(0).placement.value();
    EXPECT_DOUBLE_EQ(placement.engine_share, 2048.0 / (2048 + 32));
    EXPECT_EQ(placement.segments.size(), 2);
    EXPECT_THAT(placement.cpu_ops.at(0).reason, HasSubstr("the engine has no mod"));
    EXPECT_THAT(result.failures.at(0), HasSubstr("share on m4"));
    const bool is_direct = route == "direct";
    EXPECT_THAT(verdicts(result),
                ElementsAre(is_direct ? "error[op-unsupported]" : "warning[op-unsupported]"));
    EXPECT_THAT(result.text(), HasSubstr(is_direct ? "runs this op on the CPU" : "prediction"));
  }
}

TEST_F(Check, GivesCoreMlUsersTheirOwnFixes) {
  const std::string text =
      check(write(kScaledFloor), {.targets = {"m5"}, .route = "coreml"}).text();
  EXPECT_THAT(text, HasSubstr("torch.full"));
  EXPECT_THAT(text, ::testing::Not(HasSubstr("milane compile")));
}

TEST_F(Check, NamesTheRuleOfAnInvalidProgram) {
  struct Case {
    std::string_view rule, bad, good;
  };
  const std::string conv =
      "tensor<fp16, [1, 2, 16]> r = reshape(x = x, shape = tensor<int32, [3]>([1, 2, 16]));"
      "tensor<fp16, [2, 1, 1]> w = const()[val = tensor<fp16, [2, 1, 1]>([[[1]], [[2]]])];"
      "tensor<fp16, [1, 2, 16]> y = conv(x = r, weight = w, groups = int32(";
  const std::string three_groups = conv + "3));";
  const std::string two_groups = conv + "2));";
  const std::string_view relu = "tensor<fp16, [1, 32]> y = relu(x = x);";
  for (const Case& c : {
           Case{"type-mismatch", "tensor<fp16, [1, 32]> y = select(cond = x, a = x, b = x);", relu},
           Case{"unknown-op", "tensor<fp16, [1, 32]> y = rms_norm(x = x);", relu},
           Case{"missing-param", "tensor<fp16, [1, 32]> y = relu(x = z);", relu},
           Case{"redefinition",
                "tensor<fp16, [1, 32]> y = abs(x = x); tensor<fp16, [1, 32]> y = relu(x = x);",
                relu},
           Case{"literal-syntax", "tensor<fp16, [1, 1]> y = reduce_sum(x = x, keep_dims = true);",
                "tensor<fp16, [1, 1]> y = reduce_sum(x = x, keep_dims = bool(true));"},
           Case{"conv-groups", three_groups, two_groups},
       }) {
    const CheckResult result = check(write(c.bad));
    EXPECT_THAT(verdicts(result), ElementsAre(fmt::format("error[{}]", c.rule))) << result.text();
    EXPECT_FALSE(result.groups.at(0).diagnostic.source.empty());
    EXPECT_FALSE(result.passed());
    EXPECT_THAT(verdicts(check(write(c.good))), ElementsAre()) << c.good;
  }
}

TEST_F(Check, FindsARecordThatIsNotWhereItShouldBe) {
  formats::BlobWriter weights;
  weights.add(Tensor(DType::fp16, {32, 32}));
  weights.save(folder_ / "weights/weight.bin");
  std::string body(kProductThenMod);
  const CheckOptions options{.allow = {"op-unsupported"}};
  EXPECT_THAT(verdicts(check(write(body), options)), ElementsAre());
  body.replace(body.find("(64)"), 4, "(128)");
  EXPECT_THAT(verdicts(check(write(body), options)), ElementsAre("error[blob-offset]"));
}

TEST_F(Check, JudgesTheSoundPartOfAnInvalidProgramToo) {
  const CheckResult result =
      check(write("tensor<fp16, [1, 32]> a = tan(x = x);\n"
                  "tensor<fp16, [1, 32]> b = rms_norm(x = a);\n"
                  "tensor<fp16, [1, 32]> y = softplus(x = b);"));
  EXPECT_THAT(verdicts(result), ElementsAre("error[unknown-op]", "error[op-unsupported]",
                                            "warning[softplus-overflow]"));
  EXPECT_FALSE(result.targets.at(0).placement);
}

TEST_F(Check, SaysWhyAProgramWithNoShapeIsNotPlaced) {
  const fs::path model = write("tensor<fp16, [?, 32]> y = relu(x = x);", "tensor<fp16, [?, 32]>");
  EXPECT_THAT(check(model).text(), HasSubstr("not placed"));
  const CheckResult shaped = check(model, {.shapes = {{"x", {4, 32}}}});
  EXPECT_THAT(verdicts(shaped), ElementsAre("error[static-shape]"));
  EXPECT_TRUE(shaped.groups[0].mended);
}

TEST_F(Check, BlamesAPortForTheMismatchThatItCauses) {
  EXPECT_THAT(
      verdicts(check(write("tensor<fp16, [1, 32]> y = relu(x = x);", "tensor<uint8, [1, 32]>"))),
      ElementsAre("error[type-mismatch]", "error[io-dtype]"));
}

TEST_F(Check, TakesACompiledFolder) {
  const Program program = Program::load(write("tensor<fp16, [1, 32]> y = sin(x = x);"));
  const fs::path compiled = folder_ / "compiled";
  engine::write_compiled_folder(
      engine::lower(*program.module().function(), engine::find_chip("m4")), compiled);
  const CheckResult result = check(compiled);
  EXPECT_TRUE(result.passed());
  EXPECT_EQ(result.targets.at(0).name, "m4");
  EXPECT_THAT(verdicts(check(compiled, {.targets = {"m1"}})), ElementsAre("error[op-family]"));
  EXPECT_EQ(estimate(compiled).latency_ms, estimate(program).latency_ms);
}

using Estimates = Check;

TEST_F(Estimates, TimeALegalProgramAsWrittenAndOthersAsCompiled) {
  const Estimate legal = estimate(write(kSoftplus), {.target = "m1"});
  EXPECT_TRUE(legal.as_written);
  EXPECT_EQ(legal.bound, "dispatch");
  EXPECT_NEAR(legal.latency_ms, 0.23, 0.05);  // M1's published floor.
  EXPECT_GT(legal.with_copies_ms, legal.latency_ms);
  EXPECT_LT(legal.low_ms, legal.latency_ms);
  EXPECT_THAT(legal.text(), HasSubstr("nothing was measured"));

  const Estimate split = estimate(write(kProductThenMod), {.target = "m6"});
  EXPECT_FALSE(split.as_written);
  ASSERT_EQ(split.segments.size(), 2);
  EXPECT_GE(split.segments[0].weight_bytes, 2048);  // Lowering may write a bias out.
  EXPECT_DOUBLE_EQ(split.segments[0].ms + split.segments[1].ms, split.latency_ms);
  EXPECT_THAT(split.basis, HasSubstr("Inferred"));
}

TEST_F(Estimates, FollowACalibration) {
  write_file(
      folder_ / "t.csv",
      "\xEF\xBB\xBF"
      "chip,workload,shape_spec,latency_ms\r\nm4,relu,M=1;N=32,0.5\r\nm4,relu,M=2;N=32,0.5\r\n");
  const Estimate slow = estimate(write(kSoftplus), {.calibration = folder_ / "t.csv"});
  EXPECT_NEAR(slow.latency_ms, 0.5, 0.03);
  EXPECT_EQ(parse_json(slow.json(), "report")["timings"], 2);
}

}  // namespace
}  // namespace milane

#include "milane/compare.h"

#include <cmath>

#include "base/json.h"
#include "base/random.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

/// One op a line, from line 4, on an fp16 [1, 4] called x. The last is called y.
Program program_of(const std::vector<std::string>& ops) {
  std::string text = "program(1.3)\n{\nfunc main<ios18>(tensor<fp16, [1, 4]> x) {\n";
  for (const std::string& op : ops) text += "tensor<fp16, [1, 4]> " + op + ";\n";
  return Program::parse(text + "} -> (y);\n}\n");
}

CompareOptions with_x(const std::vector<float>& x, CompareOptions options = {}) {
  options.inputs = {{"x", halves({1, 4}, x)}};
  return options;
}

TEST(Compare, MeasuresEachOutputAgainstWhatIsExpected) {
  const Program program = program_of({"y = relu(x = x)"});
  CompareOptions options = with_x({3, 4, -1, 0});
  options.expected = {{"y", floats({4}, {4, 3, 0, 0})}};
  const CompareResult result = compare(program, options);
  const Difference& difference = result.outputs.at(0).difference;
  EXPECT_DOUBLE_EQ(difference.max_error, 1);
  EXPECT_DOUBLE_EQ(difference.relative_error, std::sqrt(2.0) / 5);
  EXPECT_DOUBLE_EQ(difference.cosine, 0.96);
  EXPECT_FALSE(result.passed());

  options.min_cosine = 0.95;
  EXPECT_TRUE(compare(program, options).passed());
  options.max_error = 0.5;
  EXPECT_FALSE(compare(program, options).passed());
  options.expected = {{"y", floats({2, 2}, {3, 4, 0, 0})}};
  EXPECT_THAT(compare(program, options).outputs[0].mismatch, HasSubstr("shape [2, 2]"));
  options.expected = {{"z", floats({4}, {3, 4, 0, 0})}};
  EXPECT_THAT(error_of([&] { compare(program, options); }), HasSubstr("'z'"));
}

TEST(Compare, NamesAFaultAsIsThatLoweringAvoids) {
  const Program program =
      program_of({"a = floor(x = x)", "b = mul(x = a, y = fp16(2.0))", "y = relu(x = b)"});
  EXPECT_TRUE(compare(program, with_x({1, 2, 3, 4}, {.device = "sim:m5"})).passed());

  const CompareResult result =
      compare(program, with_x({1, 2, 3, 4}, {.device = "sim:m5", .as_is = true}));
  EXPECT_FALSE(result.passed()) << "the cosine is 1, but the scale is wrong";
  ASSERT_EQ(result.origins.size(), 1);
  EXPECT_EQ(result.origins[0].kind, "drift");
  EXPECT_EQ(result.origins[0].diagnostic.rule, "rounding-drops-scale");
  EXPECT_EQ(result.origins[0].diagnostic.location.line, 5);
  EXPECT_THAT(result.text(), HasSubstr("b = mul(x = a, y = fp16(2.0))"));
  const auto errors = [&](std::size_t i) {
    return std::pair(result.ops.at(i).own_error, result.ops.at(i).inherited_error);
  };
  EXPECT_EQ(errors(0), std::pair(0.0, 0.0));
  EXPECT_EQ(errors(1), std::pair(0.5, 0.0));
  EXPECT_EQ(errors(2), std::pair(0.0, 0.5));
}

TEST(Compare, FindsAnInfThatALaterOpHides) {
  const Program program = program_of(
      {"a = abs(x = x)", "b = mul(x = a, y = x)", "y = rsqrt(x = b, epsilon = fp16(0.0))"});
  for (const bool as_is : {false, true}) {
    const CompareResult result = compare(program, with_x({300, 1, 2, 3}, {.as_is = as_is}));
    ASSERT_EQ(result.origins.size(), 1);
    EXPECT_EQ(result.origins[0].kind, "inf");
    EXPECT_EQ(result.origins[0].diagnostic.op, "b");
    EXPECT_EQ(result.origins[0].diagnostic.rule, "fp16-overflow");
  }
}

TEST(Compare, SaysWhenOnlyTheReferenceHasTheNan) {
  // As in an attention mask of -inf: IEEE 754 makes 0 * inf a NaN, and the engine makes it 0.
  const Program program = program_of({"a = mul(x = x, y = fp16(-inf))", "y = exp(x = a)"});
  const CompareResult result = compare(program, with_x({0, 0, 1, 1}, {.as_is = true}));
  ASSERT_EQ(result.origins.size(), 1);
  EXPECT_EQ(result.origins[0].kind, "nan");
  EXPECT_EQ(result.origins[0].diagnostic.rule, "");
  EXPECT_THAT(result.origins[0].diagnostic.message, HasSubstr("the reference device's, at 'a'"));
  EXPECT_EQ(result.outputs[0].difference.cosine, 0);
}

TEST(Compare, FindsTheNanThatSpoilsAnExpectedOutput) {
  CompareOptions options = with_x({1, -1, 4, 9}, {.device = "cpu"});
  options.expected = {{"y", floats({1, 4}, {1, 0, 2, 3})}};
  const CompareResult result = compare(program_of({"a = sqrt(x = x)", "y = abs(x = a)"}), options);
  EXPECT_EQ(result.outputs[0].difference.non_finite, 1);
  ASSERT_EQ(result.origins.size(), 1);
  EXPECT_EQ(result.origins[0].kind, "nan");
  EXPECT_EQ(result.origins[0].diagnostic.op, "a");
}

TEST(Compare, CoreMlMendsNothingButRunsElsewhereWhatIsRefused) {
  const Program program = program_of({"a = tan(x = x)", "y = softplus(x = a)"});
  CompareOptions options = with_x({1.5, 0, 1, -1}, {.route = "coreml"});
  const CompareResult result = compare(program, options);
  EXPECT_FALSE(result.passed());
  EXPECT_EQ(result.origins.at(0).diagnostic.rule, "softplus-overflow");
  options.route = "direct";
  EXPECT_TRUE(compare(program, options).passed());
  options.as_is = true;
  EXPECT_THAT(error_of([&] { compare(program, options); }), HasSubstr("op-unsupported"));
}

TEST(Compare, FollowsALongProgramWithFusionsAndState) {
  Builder b;
  Random random(1);
  const Var state = b.state("total", DType::fp16, {2, 8});
  Var x = b.input("x", DType::fp16, {2, 8}) + b.read_state(state);
  b.write_state(state, x);
  for (int layer = 0; layer < 80; ++layer) {
    const Var product = b.matmul(x, b.constant(random.normal(DType::fp16, {8, 8}, 0.2)));
    x = b.unary("tanh", product + random.normal(DType::fp16, {8}));
  }
  const Program program = b.build({{"y", x}});
  for (const char* route : {"direct", "coreml"}) {
    const CompareResult result = compare(program, {.route = route});
    EXPECT_TRUE(result.passed() && result.seeded && result.origins.empty()) << result.text();
    EXPECT_EQ(result.ops.size(), route == std::string("direct") ? 242 : 162) << result.why_no_ops;
    for (const CompareResult::Op& op : result.ops) EXPECT_LT(op.own_error, 0.003) << op.name;
  }
}

TEST(Compare, ReportsAsJson) {
  const CompareResult result =
      compare(program_of({"y = exp(x = x)"}), with_x({0, 1, 2, 12}, {.as_is = true}));
  const Json json = parse_json(result.json(), "the report");
  EXPECT_EQ(json["outputs"][0]["name"], "y");
  EXPECT_EQ(json["origins"][0]["kind"], "inf");
  EXPECT_TRUE(json["ops"][0]["own_error"].is_null());
}

TEST(Compare, RefusesOptionsThatMeanNothing) {
  const Program program = program_of({"y = relu(x = x)"});
  const auto error_for = [&](const CompareOptions& options) {
    return error_of([&] { compare(program, options); });
  };
  EXPECT_THAT(error_for({.route = "scenic"}), HasSubstr("unknown route"));
  EXPECT_THAT(error_for({.route = "coreml", .as_is = true}), HasSubstr("direct route"));
  EXPECT_THAT(error_for({.min_cosine = 2}), HasSubstr("from -1 to 1"));
  EXPECT_THAT(error_for({.max_error = -1}), HasSubstr("cannot be"));
}

}  // namespace
}  // namespace milane::testing

#include <cmath>

#include "formats/blob.h"
#include "formats/read.h"
#include "formats/samples.h"
#include "formats/write.h"
#include "milane/model.h"

namespace milane::testing {
namespace {

using ::testing::Not;

std::string text_error(const std::string& text) {
  return error_of([&] { Program::parse(text); });
}

std::vector<std::string> rules_broken(std::string_view body) {
  std::vector<std::string> rules;
  for (const Diagnostic& diagnostic :
       formats::read_mil_text({"a.mil", program_of(body)}).diagnostics)
    rules.push_back(diagnostic.rule);
  return rules;
}

Tensor output_constant(const Program& program) {
  return *program.module().function()->body.outputs[0]->data();
}

Tensor literal_of(const std::string& type, const std::string& value) {
  return output_constant(
      Program::parse(program_of(type + " y = const()[val = " + type + "(" + value + ")];")));
}

TEST(MilText, ReadsNumbersAsGeneratorsWriteThem) {
  EXPECT_EQ(literal_of("tensor<fp16, [2, 3]>", "[[0x1.8p+1, -1e-2, 5], [.5, -inf, 0x0p+0]]"),
            halves({2, 3}, {3, -0.01F, 5, 0.5F, -INFINITY, 0}));
  EXPECT_EQ(literal_of("tensor<int32, []>", "-7"), ints({}, {-7}));
  EXPECT_EQ(literal_of("uint64", "18446744073709551615").values<std::uint64_t>()[0], UINT64_MAX);
  EXPECT_EQ(literal_of("tensor<fp32, [2, 0]>", "[[], []]").shape(), (Shape{2, 0}));
  EXPECT_TRUE(std::isnan(literal_of("fp32", "nan").at(0)));
}

TEST(MilText, PrintingKeepsEveryBitOfEveryType) {
  Random random(1);
  for (int code = 0; code <= static_cast<int>(DType::uint64); ++code) {
    const auto dtype = static_cast<DType>(code);
    const Tensor value = dtype == DType::string
                             ? Tensor::from_strings({2}, {"\"}); \\", "\x1b\n\xff"})
                             : random.normal(DType::fp64, {2, 1, 7}, 30).to(dtype);
    Builder b;
    const Program program = b.build({{"y", b.constant(value, "y")}});
    EXPECT_EQ(output_constant(Program::parse(program.text())), value) << name_of(dtype);
  }
}

TEST(MilText, ReadsBlocksStatesAndDescriptions) {
  const Program program = Program::parse(kRichProgram);
  const Port picture = program.inputs().at(0);
  EXPECT_EQ(picture.color, ColorLayout::bgr);
  EXPECT_THAT(picture.flexible->enumerated, ElementsAre(Shape{1, 3, 1, 2}, Shape{1, 3, 4, 5}));
  EXPECT_THAT(program.inputs("loop")[0].flexible->ranges,
              ElementsAre(std::pair<std::int64_t, std::int64_t>(1, kUnknown)));
  EXPECT_EQ(program.inputs("loop")[1].default_value, 3);

  const Model loop(program, {.device = "cpu", .function = "loop"});
  const NamedTensors results = loop.predict({{"x", halves({2}, {1, -2})}}, loop.make_state());
  EXPECT_EQ(results.at("y"), halves({2}, {8, -16}));
  EXPECT_EQ(results.at("w"), halves({2, 6}, {-4, 3.5, 0.5, 0, 1, 1.5, 8, 10, 12, -2, -4, -6}));
}

TEST(MilText, PrintThenParseGivesTheSameProgram) {
  const Program first = Program::parse(kRichProgram);
  const Program second = Program::parse(first.text());
  EXPECT_EQ(second.text(), first.text());
  EXPECT_EQ(second.module().build_info, first.module().build_info);
  EXPECT_EQ(second.inputs()[0].flexible, first.inputs()[0].flexible);
  EXPECT_THAT(first.text(), HasSubstr("constexpr_affine_dequantize()[axis = int32(0)"));
}

TEST(MilText, VersionOneHasNoScalarTypes) {
  std::string text = program_of("tensor<fp16, [2]> y = mul(x = x, y = tensor<fp16, []>(2));");
  EXPECT_THAT(Program::parse(text.replace(8, 3, "1.0")).text(),
              HasSubstr("tensor<fp16, []>(0x1p+1)"));
}

TEST(MilText, TakesTextAsEditorsSaveIt) {
  const std::string body = "tensor<fp16, [2]> y = relu(x = x);";
  EXPECT_EQ(
      Program::parse("\xEF\xBB\xBF# note\r\n" + program_of("/* a\r\nb */\t" + body + " // c\r"))
          .text(),
      Program::parse(program_of(body)).text());
}

TEST(MilText, ReadsABufferAsItsTensor) {
  const Program program = Program::parse(
      program_of("tensor_buffer<fp16, shape=[2], strides=[1], interleave_factors=[1]> y = "
                 "tensor_to_tensor_buffer<ios17>(input = x, strides = tensor<int64, [1]>([1]));"));
  EXPECT_EQ(program.outputs()[0].shape, Shape{2});
}

TEST(MilText, ErrorsGiveThePlaceAndACaret) {
  EXPECT_THAT(text_error(program_of("tensor<fp16, [2]> y = relu(x x);")),
              AllOf(HasSubstr("<text>:4:30: error: expected '=', found 'x'"), HasSubstr("^")));
  EXPECT_THAT(text_error(program_of("tensor<fp16, [3]> y = relu(x = x);")),
              HasSubstr(":4:23: error[type-mismatch]"));
  EXPECT_THAT(text_error(program_of("tensor<fp16, [2]> y = rms_norm(x = x);")),
              HasSubstr("unknown-op"));
  EXPECT_THAT(text_error(program_of("int8 y = const()[val = int8(128)];")), HasSubstr("fits int8"));
  EXPECT_THAT(text_error(program_of("string y = const()[val = string(\"a)];")),
              HasSubstr("closing quote"));
  EXPECT_THAT(
      text_error(program_of("tensor<int32, [3]> y = const()[val = tensor<int32, [3]>([1, 2])];")),
      HasSubstr("shape [2]"));
  EXPECT_THAT(text_error("program(1.3)\n{\n\n"),
              HasSubstr(":2:2: error: expected 'func', found the end"));
  EXPECT_THAT(text_error("program(2.0)"), HasSubstr("only version 1"));
}

TEST(MilText, CollectsEveryFaultThatItCanStepOver) {
  EXPECT_THAT(rules_broken("tensor<fp16, [2]> a = mul(x = x, y = 0.5);"
                           "tensor<fp16, [2]> a = add(x = x, y = tensor<fp16, [1]>([fp16(2.0)]));"
                           "tensor<fp16, [1, 2]> c = const()[val = tensor<fp16, [1, 2]>([1, 2])];"
                           "tensor<fp16, [2]> b = add(x = a, y = nowhere);"
                           "tensor<fp32, [2]> y = relu(x = a);"),
              ElementsAre("literal-syntax", "literal-syntax", "redefinition", "literal-syntax",
                          "missing-param", "type-mismatch"));
  EXPECT_THAT(rules_broken("(tensor<fp16, [1]> a, tensor<fp16, [1]> b) = "
                           "split(x = x, num_splits = int32(2), axis = int32(0));"
                           "tensor<fp16, [2]> y = add(x = x, y = b);"),
              ElementsAre("literal-syntax"));
  const Model model(Program::parse(program_of("tensor<fp16, [2]> y = mul(x = x, y = 0.5);")),
                    {.device = "cpu"});
  EXPECT_EQ(model.predict({{"x", halves({2}, {2, 6})}}).at("y"), halves({2}, {1, 3}));
}

TEST(MilText, NestingIsBounded) {
  std::string types;
  std::string blocks;
  std::string wrappers;
  for (int i = 0; i < 10000; ++i) {
    types += "list<";
    blocks += "cond() () {";
    wrappers += "fp16(";
  }
  for (const std::string& body : {types, blocks, "fp16 y = const()[val = " + wrappers,
                                  "fp16 y = const()[val = fp16(" + std::string(10000, '[')})
    EXPECT_THAT(text_error(program_of(body)), HasSubstr("limit of 64"));
}

TEST(MilText, DamagedTextIsReadOrRefused) {
  EXPECT_GT(count_refused_damage(kRichProgram,
                                 [](std::string_view text) { Program::parse(text).text(); }),
            100);
}

TEST(EngineText, HasNamedConstantsAndARecordForEachTensor) {
  Builder b;
  const Tensor shared = halves({2}, {1, 2});
  const Var x = b.input("x\"); bad", DType::fp16, {2});
  const Program program = b.build({{"state", (x + b.constant(shared)) * b.constant(shared) * 0.5}});
  const formats::Emitted emitted = formats::emit_for_engine(*program.module().function());

  EXPECT_THAT(emitted.text, HasSubstr("program(1.3)\n[buildInfo = dict<string, "
                                      "string>({{\"coremlc-component-MIL\", \"3510.2.1\"}"));
  EXPECT_THAT(emitted.text, AllOf(HasSubstr("uint64(64)"), HasSubstr("uint64(192)"),
                                  HasSubstr("val = fp16(0x1p-1)"), Not(HasSubstr("y = fp16("))));
  EXPECT_THAT(emitted.inputs, ElementsAre("x____bad"));
  EXPECT_THAT(emitted.outputs, ElementsAre("state_"));
  const Model model(Program::parse(emitted.text, emitted.weights), {.device = "cpu"});
  EXPECT_EQ(model.predict({{"x____bad", halves({2}, {1, 1})}}).at("state_"), halves({2}, {1, 3}));
}

}  // namespace
}  // namespace milane::testing

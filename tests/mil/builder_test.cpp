#include "mil/rewrite.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

TEST(Builders, ReportAMistakeAtTheCallThatMadeIt) {
  Builder b;
  const Var x = b.input("x", DType::fp16, {2, 3});
  const std::string place = "builder_test.cpp:" + std::to_string(__LINE__ + 1);
  const std::string message = error_of([&] { b.matmul(x, x); });
  EXPECT_THAT(message, HasSubstr(place));
  EXPECT_THAT(message, HasSubstr("type-mismatch"));
  EXPECT_THAT(error_of([&] { b.unary("sigmiod", x); }), HasSubstr("'sigmoid'"));
  EXPECT_THAT(error_of([&] { b.op("add", {{"x", x}}); }), HasSubstr("'y' is missing"));
  EXPECT_THAT(error_of([&] { Builder().unary("relu", x); }), HasSubstr("another builder"));
  EXPECT_THAT(error_of([&] { b.input("x", DType::fp16, {1}); }), HasSubstr("two inputs"));
}

TEST(Builders, GiveAPlainNumberTheTypeThatItNeeds) {
  Builder b;
  EXPECT_EQ((2 * b.input("x", DType::fp16, {2}) + 0.5).dtype(), DType::fp16);
  const Var whole = b.input("i", DType::int32, {2});
  EXPECT_EQ((whole + 1).dtype(), DType::int32);
  EXPECT_THAT(error_of([&] { whole + 0.5; }), HasSubstr("one type"));
  EXPECT_THAT(error_of([&] { whole + (1LL << 40); }), HasSubstr("does not fit"));
}

TEST(Builders, NameOutputsAsAskedAndDropDeadOps) {
  Builder b;
  const Var x = b.input("x", DType::fp32, {2});
  const Var dead = b.unary("exp", x);
  const Var relu = b.unary("relu", x);
  const Var tanh = b.unary("tanh", relu);
  const Program program = b.build({{"relu", tanh}, {"again", tanh}, {"copy", x}});
  std::vector<std::string> ops;
  for (const mil::Op* op : program.module().function()->body.ops)
    ops.push_back(op->name() + "=" + op->kind);
  EXPECT_THAT(ops, ElementsAre("relu_1=relu", "relu=tanh", "again=identity", "copy=identity"));
  EXPECT_THAT(dead.shape(), ElementsAre(2));
  EXPECT_THAT(error_of([&] { b.unary("relu", x); }), HasSubstr("make a new one"));
}

TEST(Rewriters, KeepTheLocationOfTheOpThatTheyReplace) {
  Builder b;
  const Var square = b.unary("square", b.input("x", DType::fp32, {2}));
  const mil::FunctionPtr before = b.build({{"y", square}}).module().function();
  const mil::FunctionPtr after = mil::rewrite(*before, [](const mil::Op& op, mil::Rewriter& r) {
    return r.replace(op, r[op.input("x")] * r[op.input("x")]);
  });
  ASSERT_EQ(after->body.ops.size(), 1);
  EXPECT_EQ(after->body.ops[0]->kind, "mul");
  EXPECT_EQ(after->body.ops[0]->name(), "y");
  EXPECT_EQ(after->body.ops[0]->location.text(), before->body.ops[0]->location.text());
}

}  // namespace
}  // namespace milane::testing

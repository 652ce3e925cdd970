#include "mil/verify.h"

#include <memory>
#include <utility>

#include "mil/definition.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

using mil::Value;
using ::testing::IsEmpty;

/// Makes a function by hand, since the builder refuses a faulty one.
class Verify : public ::testing::Test {
 protected:
  Verify() { function_.body.inputs = {x_}; }

  Value* value(std::string name, mil::Type type = {DType::fp16, {2}}) {
    return &function_.add_value({.name = std::move(name), .type = std::move(type)});
  }
  const Value* literal(const Tensor& data) {
    Value* made = value("", mil::Type::of(data));
    made->constant = std::make_shared<mil::Constant>(mil::Constant{data});
    return made;
  }
  mil::Op& add(mil::Block& block, const std::string& kind, std::vector<mil::Argument> arguments,
               Value* result) {
    mil::Op& op =
        function_.add_op({.kind = kind,
                          .definition = mil::OpTable::instance().find(kind, function_.opset),
                          .arguments = std::move(arguments),
                          .results = {result}});
    result->producer = &op;
    block.ops.push_back(&op);
    return op;
  }
  const Value* unary(const std::string& kind, const Value* x, Value* result) {
    add(function_.body, kind, {{"x", {x}}}, result);
    return result;
  }
  /// "rule: message" for each diagnostic.
  std::vector<std::string> faults() const {
    std::vector<std::string> lines;
    for (const Diagnostic& found : mil::verify(function_))
      lines.push_back(found.rule + ": " + found.message);
    return lines;
  }

  mil::Function function_;
  const Value* x_ = value("x");
};

TEST_F(Verify, AcceptsDeclaredTypesThatKnowMoreOrLess) {
  const Value* vague = unary("relu", x_, value("vague", {DType::fp16, {kUnknown}}));
  function_.body.outputs = {unary("relu", vague, value("exact"))};
  EXPECT_THAT(faults(), IsEmpty());
}

TEST_F(Verify, ReportsEachFaultOnce) {
  const Value* a = unary("rms_norm", x_, value("a"));
  const Value* b = unary("clip", a, value("b"));
  add(function_.body, "less", {{"x", {b}}, {"y", {b}}}, value("c"));
  function_.body.outputs = {unary("relu", b, value("a"))};
  EXPECT_THAT(
      faults(),
      ElementsAre(HasSubstr("unknown-op"), HasSubstr("missing-param: clip"),
                  HasSubstr("declared as tensor<fp16, [2]>, but the op gives tensor<bool, [2]>"),
                  "redefinition: 'a' is defined twice"));
}

TEST_F(Verify, RefusesAUseBeforeTheDefinition) {
  Value* loop = value("loop");
  unary("relu", loop, loop);
  function_.body.outputs = {value("nothing")};
  EXPECT_THAT(faults(), ElementsAre("missing-param: 'loop' is not defined before this use",
                                    "missing-param: 'nothing' is not defined before this use"));
}

TEST_F(Verify, RefusesAValueOutsideItsBlock) {
  mil::Op& cond = add(function_.body, "cond",
                      {{"pred", {literal(Tensor::scalar(DType::boolean, 1))}}}, value("y"));
  cond.blocks.resize(2);
  Value* inner = value("inner");
  add(cond.blocks[0], "relu", {{"x", {x_}}}, inner);
  cond.blocks[0].outputs = {inner};
  cond.blocks[1].outputs = {x_};
  EXPECT_THAT(faults(), IsEmpty());
  function_.body.outputs = {inner};
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("'inner' is used outside the block")));
}

TEST_F(Verify, RefusesMalformedOps) {
  add(function_.body, "relu", {{"x", {x_}}}, value("a")).blocks.emplace_back();
  add(function_.body, "relu", {{"x", {x_}}}, value("b")).results.push_back(value("c"));
  const Value stranger{.name = "stranger", .type = x_->type};
  unary("relu", &stranger, value("d"));
  EXPECT_THAT(faults(), ElementsAre(HasSubstr("takes no block"),
                                    HasSubstr("gives 1 result, not the 2 declared"),
                                    HasSubstr("another function")));
}

TEST_F(Verify, RefusesImpossibleTypes) {
  function_.body.inputs = {value("huge", {DType::fp16, {1LL << 40, kUnknown, 1LL << 40}})};
  Value* lie = value("lie");
  lie->constant = literal(halves({1}, {0}))->constant;
  function_.body.outputs = {lie};
  EXPECT_THAT(faults(),
              ElementsAre(HasSubstr("overflows"), HasSubstr("but holds tensor<fp16, [1]>")));
}

TEST_F(Verify, ChecksTheFunctionsOfAModule) {
  const auto function = std::make_shared<mil::Function>();
  const std::vector<Diagnostic> found =
      mil::verify(mil::Module{.functions = {function, function}, .default_function = "other"});
  ASSERT_EQ(found.size(), 2);
  EXPECT_THAT(found[0].message, HasSubstr("'main' is defined twice"));
  EXPECT_THAT(found[1].message, HasSubstr("'other' is not defined"));
  EXPECT_EQ(mil::verify(mil::Module{}).size(), 1);
}

}  // namespace
}  // namespace milane::testing

#include "interpreter/interpreter.h"

#include "mil/draft.h"
#include "milane/limits.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

// Lists the squares of the numbers below the input "n".
mil::FunctionPtr squares_below() {
  Builder b;
  mil::Draft& draft = b.draft();
  const Var n = b.input("n", DType::int32, {});
  const Var list =
      b.op("make_list", {{"init_length", 0}, {"elem_shape", Shape{1}}, {"dtype", "int32"}});
  const Var zero = b.constant(ints({}, {0}));
  mil::Op loop = draft.make_op("while_loop", {{"loop_vars", std::vector{zero, list}}}, {});
  for (const bool is_body : {false, true}) {
    loop.blocks.push_back(draft.block([&]() -> std::vector<Var> {
      const Var i = draft.parameter("i", zero.value().type);
      const Var so_far = draft.parameter("so_far", list.value().type);
      if (!is_body) return {b.binary("less", i, n)};
      return {i + 1,
              b.op("list_write", {{"ls", so_far}, {"index", i}, {"value", b.reshape(i * i, {1})}})};
    }));
  }
  return draft.finish({{"squares", draft.append(std::move(loop))[1]}});
}

TEST(Interpreters, RunLoopsOverLists) {
  EXPECT_EQ(interpreter::run(*squares_below(), {{"n", ints({}, {4})}}).at("squares"),
            ints({4, 1}, {0, 1, 4, 9}));
}

TEST(Interpreters, StopALoopAtTheLimit) {
  const std::uint64_t before = limit(Limit::loop_iterations);
  set_limit(Limit::loop_iterations, 10);
  EXPECT_THAT(error_of([] { interpreter::run(*squares_below(), {{"n", ints({}, {11})}}); }),
              HasSubstr("--limit loop-iterations"));
  set_limit(Limit::loop_iterations, before);
}

TEST(Interpreters, RefuseAnIndexOutsideAList) {
  Builder b;
  const Var list = b.op("make_list", {{"init_length", 2}, {"elem_shape", Shape{3}}});
  const Var read = b.op("list_read", {{"ls", list}, {"index", b.input("i", DType::int32, {})}});
  const mil::FunctionPtr function = b.draft().finish({{"y", read}});
  EXPECT_EQ(interpreter::run(*function, {{"i", ints({}, {1})}}).at("y"), floats({3}, {0, 0, 0}));
  EXPECT_THAT(error_of([&] { interpreter::run(*function, {{"i", ints({}, {2})}}); }),
              HasSubstr("outside a list of 2"));
}

TEST(Interpreters, ShowEachValueToAHookThatMayReplaceIt) {
  Builder b;
  const Var doubled = b.input("x", DType::fp32, {1}) * 2;
  const mil::FunctionPtr function = b.draft().finish({{"y", doubled + 1}});
  std::vector<double> seen;
  const auto observe = [&](const mil::Value& value, Tensor& tensor) {
    seen.push_back(tensor.at(0));
    if (&value == &doubled.value()) tensor = floats({1}, {100});
  };
  interpreter::run(*function, {{"x", floats({1}, {3})}}, {.observe = observe});
  EXPECT_THAT(seen, ElementsAre(3, 6, 101));
}

}  // namespace
}  // namespace milane::testing

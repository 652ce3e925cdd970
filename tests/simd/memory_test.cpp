// Views, reuse of memory and updates in place must never show in a result.
#include <algorithm>

#include "trial.h"

namespace milane::testing {
namespace {

/// Random ops on values of one shape, [4, 4, 4], so that any of them can meet any other.
class RandomProgram {
 public:
  explicit RandomProgram(Trial& trial) : t_(trial), b_(trial.b) {
    for (const char* name : {"s", "t"}) {
      states_.push_back(b_.state(name, DType::fp32, kCube));
      values_.push_back(b_.read_state(states_.back()));
      values_.push_back(t_.input(kCube));
    }
    for (int i = 0; i < 30; ++i) values_.push_back(next());
    for (int i = 0; i < 4; ++i) t_.output(pick());
  }

 private:
  inline static const Shape kCube{4, 4, 4};

  std::int64_t below(std::int64_t limit) { return t_.random.integer(0, limit - 1); }
  /// Mostly a recent value, so that some have one reader and others many.
  Var pick() { return values_.end()[-1 - below(below(3) == 0 ? std::ssize(values_) : 2)]; }

  Var update(Var x) {
    const auto at = static_cast<std::int32_t>(below(3));
    return b_.op("slice_update", {{"x", x},
                                  {"update", b_.slice(pick(), 1, below(3), 2)},
                                  {"begin", t_.input(ints({3}, {0, at, 0}))},
                                  {"end", t_.input(ints({3}, {4, at + 2, 4}))}});
  }

  Var change_state() {
    const Var state = states_[below(2)];
    const Var old = b_.read_state(state);
    values_.push_back(old);
    const std::int64_t how = below(4);
    const Var fresh = how == 0   ? update(old)
                      : how == 1 ? update(update(old))
                      : how == 2 ? old - pick()
                                 : pick();
    if (below(4) == 0) values_.push_back(b_.read_state(state));
    b_.write_state(state, fresh);
    return fresh;
  }

  Var next() {
    const Var x = pick();
    const std::int64_t axis = below(3);
    switch (below(13)) {
      case 0:
        return b_.transpose(x, {axis, (axis + 2) % 3, (axis + 1) % 3});
      case 1:
        return b_.op("reverse", {{"x", x}, {"axes", {axis}}});
      case 2:
        return b_.concat({b_.slice(x, axis, 1, 3), b_.slice(pick(), axis, 2, 1)}, axis);
      case 3:
        return b_.reshape(b_.transpose(b_.reshape(x, {2, 32}), {1, 0}), kCube);
      case 4:
        return b_.op("tile", {{"x", b_.slice(x, 0, 1, 1)}, {"reps", {4, 1, 1}}});
      case 5:
        return b_.unary("tanh", x);
      case 6:
        return x * 0.5 + pick();
      case 7:
        return x - b_.reduce("reduce_mean", pick(), {axis});
      case 8:
        return b_.matmul(b_.softmax(x, axis), pick(), below(2) == 0, below(2) == 0);
      case 9:
        return update(x);
      case 10:
        return b_.op("scatter", {{"data", x},
                                 {"indices", t_.input(ints({4}, {3, 0, 3, 1}))},
                                 {"updates", pick()},
                                 {"axis", axis},
                                 {"mode", below(2) == 0 ? "add" : "update"}});
      default:
        return change_state();
    }
  }

  Trial& t_;
  Builder& b_;
  std::vector<Var> states_;
  std::vector<Var> values_;
};

TEST(CpuMemory, RandomProgramsMatchTheReference) {
  for (std::uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Trial t(seed);
    const RandomProgram program(t);
    t.check(1e-4);
  }
}

TEST(CpuMemory, MovesDataOfEachTypeExactly) {
  for (const DType dtype : {DType::fp32, DType::fp16, DType::int32}) {
    Trial t;
    const Var x = t.input(t.random.normal(DType::fp32, {3, 70, 133}, 2).to(DType::int32).to(dtype));
    for (const Shape& perm : {Shape{0, 2, 1}, Shape{2, 1, 0}, Shape{1, 0, 2}}) {
      t.output(t.b.transpose(x, perm));
    }
    const Var small =
        t.b.op("slice_by_index",
               {{"x", x}, {"begin", {0, 60, 5}}, {"end", {3, 2, 90}}, {"stride", {1, -9, 13}}});
    t.output(t.b.op("tile", {{"x", small}, {"reps", {2, 1, 3}}}));
    t.output(t.b.op("stack", {{"values", std::vector{small, small}}, {"axis", 2}}));
    t.output(t.b.op("gather", {{"x", small},
                               {"indices", t.input(ints({2, 2}, {1, -1, 0, 1}).to(DType::int16))},
                               {"axis", 1}}));
    t.output(t.b.op("slice_by_size",
                    {{"x", x}, {"begin", t.input(ints({3}, {1, -5, 7}))}, {"size", {2, 3, 9}}}));
    t.output(t.b.transpose(t.b.binary("less", x, 0), {2, 0, 1}));
    t.check(0);
  }
}

TEST(CpuMemory, PadsInEachMode) {
  Trial t;
  for (const char* mode : {"constant", "reflect", "replicate"}) {
    t.output(t.b.op(
        "pad",
        {{"x", t.input({2, 5, 7})}, {"pad", {3, 1, 2, 6}}, {"mode", mode}, {"constant_val", 1.5}}));
  }
  t.check(0);
}

TEST(CpuMemory, ACacheIsUpdatedInPlace) {
  Trial t;
  const Var state = t.b.state("cache", DType::fp16, {2, 50, 8});
  const Var cache = t.b.op("slice_update", {{"x", t.b.read_state(state)},
                                            {"update", t.input({2, 1, 8}, DType::fp16)},
                                            {"begin", t.input(ints({3}, {0, 17, 0}))},
                                            {"end", t.input(ints({3}, {2, 18, 8}))}});
  t.b.write_state(state, cache);
  t.output(t.b.cast(t.b.matmul(t.input({2, 1, 8}, DType::fp16), cache, false, true), DType::fp32));
  t.check(1e-3);
  EXPECT_THAT(t.steps(), ElementsAre("slice_update", "matmul", "cast"));
}

TEST(CpuMemory, AnIndexOutsideItsTensorIsRefused) {
  const auto refusal = [](std::string_view kind, auto operands_of, const Tensor& index) {
    Builder b;
    const Var x = b.input("x", DType::fp32, {4});
    const Var y = b.op(kind, operands_of(x, b.input("i", DType::int32, {1})));
    const Model model(b.build({{"y", y}}), {.device = "cpu"});
    return error_of([&] { model.predict({{"x", Tensor(DType::fp32, {4})}, {"i", index}}); });
  };
  const auto gather = [](Var x, Var i) { return Operands{{"x", x}, {"indices", i}}; };
  const auto slice = [](Var x, Var i) { return Operands{{"x", x}, {"begin", i}, {"size", {2}}}; };
  const auto update = [](Var x, Var i) {
    return Operands{{"x", x}, {"update", floats({2}, {1, 2})}, {"begin", i}, {"end", i + 2}};
  };
  EXPECT_THAT(refusal("gather", gather, ints({1}, {4})), HasSubstr("index 4 is out of bounds"));
  EXPECT_THAT(refusal("slice_by_size", slice, ints({1}, {3})), HasSubstr("does not fit"));
  EXPECT_THAT(refusal("slice_update", update, ints({1}, {3})), HasSubstr("'update' has 2"));
}

TEST(CpuMemory, BoundBuffersAreUsedInPlaceUnlessTheyDoNotFit) {
  Builder b;
  const Model model(b.build({{"y", b.input("x", DType::fp32, {2, 3}) * 2}}), {.device = "cpu"});
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  const Buffer padded = Buffer::allocate(Layout::padded_rows(DType::fp16, {2, 3}, 64));
  for (const Buffer& input : {model.make_buffer("x"), padded}) {
    input.write(x);
    const Binding binding = model.bind({{"x", input}});
    binding.run();
    EXPECT_EQ(binding.buffer("y").read(), floats({2, 3}, {2, 4, 6, 8, 10, 12}));
    EXPECT_EQ(model.counters().copies, input.layout().is_packed() ? 0 : 1);
  }
}

TEST(CpuDynamic, WhatPrecedesADataDependentShapeIsStillFused) {
  Trial t;
  const Var active = t.b.unary("relu", t.b.linear(t.input({3, 5}), t.weight({4, 5})));
  const Var places = t.b.cast(t.b.unary("non_zero", active), DType::fp32);
  t.output(t.b.linear(places, t.weight({7, 2})));
  t.output(active);
  t.check();
  EXPECT_THAT(t.steps(), ElementsAre("linear+relu", "non_zero", "cast", "linear"));
}

}  // namespace
}  // namespace milane::testing

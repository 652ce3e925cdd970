#include <cmath>

#include "trial.h"

namespace milane::testing {
namespace {

/// Query `i` sees the keys from `first` up to `last + i`.
Tensor band_mask(std::int64_t queries, std::int64_t keys, std::int64_t first, std::int64_t last) {
  std::vector<float> mask;
  for (std::int64_t i = 0; i < queries * keys; ++i) {
    mask.push_back(i % keys >= first && i % keys <= last + i / keys ? 0 : -INFINITY);
  }
  return floats({queries, keys}, mask);
}

Var attention(Trial& t, Var query, Var key, Var value, Var mask = {}) {
  return t.b.op("scaled_dot_product_attention",
                {{"query", query}, {"key", key}, {"value", value}, {"attn_mask", mask}});
}

TEST(CpuAttention, MatchesOnOddShapesAndMasks) {
  Trial t;
  const auto add = [&](std::int64_t queries, std::int64_t keys, Var mask) {
    t.output(attention(t, t.input({2, queries, 9}) * 3, t.input({2, keys, 9}),
                       t.input({2, keys, 21}), mask));
  };
  add(1, 1, {});
  add(7, 531, {});
  add(61, 300, t.input(band_mask(61, 300, 0, 230)));
  add(3, 600, t.input(band_mask(3, 600, 290, 400)));
  add(4, 5, t.input(band_mask(4, 5, 0, -2)));
  add(5, 19, t.b.binary("less", t.input({2, 1, 19}), 1));
  add(3, 20, t.input(Tensor::full(DType::fp32, {3, 20}, -3e38)));
  t.check();
}

TEST(CpuAttention, MatchesForAFewQueriesOnALongCache) {
  for (const DType dtype : {DType::fp32, DType::fp16}) {
    Trial t;
    const Var mask = t.input(band_mask(2, 400, 0, 290).to(dtype));
    t.output(attention(t, t.input({3, 2, 32}, dtype), t.input({3, 400, 32}, dtype),
                       t.input({3, 400, 16}, dtype), mask));
    t.check(dtype == DType::fp32 ? 2e-5 : 1e-3);
  }
}

TEST(CpuAttention, FusesTheDecomposedFormWithSharedHeads) {
  Trial t;
  const Var key = t.input({2, 1, 33, 8}, DType::fp32);
  const Var scores = t.b.matmul(t.input({2, 3, 5, 8}), key, false, true) / 3;
  const Var weights = t.b.softmax(t.input(band_mask(5, 33, 0, 20)) + scores);
  const Var mixed = t.b.matmul(weights, t.input({2, 1, 33, 8}));
  t.output(t.b.reshape(t.b.transpose(mixed, {2, 0, 1, 3}), {5, 48}));
  t.check();
  EXPECT_THAT(t.steps(), ElementsAre("matmul+real_div+add+softmax+matmul"));
}

TEST(CpuAttention, ReadsRepeatedHeadsWhereTheyLie) {
  Trial t;
  const auto repeated = [&] {
    const Var heads = t.input({1, 2, 1, 17, 8}, DType::fp16);
    return t.b.reshape(t.b.op("tile", {{"x", heads}, {"reps", {1, 1, 3, 1, 1}}}), {1, 6, 17, 8});
  };
  const Var mixed = attention(t, t.input({1, 6, 2, 8}, DType::fp16), repeated(), repeated());
  t.output(t.b.cast(mixed, DType::fp32));
  t.check(1e-3);
  EXPECT_THAT(t.steps(), ElementsAre(HasSubstr("attention"), "cast"));
}

TEST(CpuLstm, MatchesInEachDirection) {
  Trial t;
  for (const std::string direction : {"forward", "reverse", "bidirectional"}) {
    for (const std::int64_t batch : {1, 5}) {
      const bool both = direction == "bidirectional";
      const Shape state{batch, both ? 22 : 11};
      Operands operands{{"x", t.input({4, batch, 7})},     {"initial_h", t.input(state)},
                        {"initial_c", t.input(state)},     {"weight_ih", t.weight({44, 7})},
                        {"weight_hh", t.weight({44, 11})}, {"bias", t.weight({44})},
                        {"direction", direction},          {"output_sequence", batch == 5}};
      if (both) {
        operands.emplace_back("weight_ih_back", t.weight({44, 7}));
        operands.emplace_back("weight_hh_back", t.weight({44, 11}));
      }
      for (const Var result : t.b.ops("lstm", operands)) t.output(result);
    }
  }
  t.check();
}

}  // namespace
}  // namespace milane::testing

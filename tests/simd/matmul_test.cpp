#include <dlfcn.h>

#include "kernels/simd/blas.h"
#include "trial.h"

namespace milane::testing {
namespace {

TEST(CpuMatmul, MatchesOnOddShapesWithEveryTranspose) {
  Trial t;
  for (int i = 0; i < 40; ++i) {
    const std::int64_t m = t.random.integer(1, 27);
    const std::int64_t n = t.random.integer(1, 70);
    const std::int64_t k = t.random.integer(1, 40);
    const bool flip_x = (i & 1) != 0;
    const bool flip_y = (i & 2) != 0;
    const Shape y = flip_y ? Shape{n, k} : Shape{k, n};
    t.output(t.b.matmul(t.input(flip_x ? Shape{k, m} : Shape{m, k}),
                        (i & 4) != 0 ? t.weight(y) : t.input(y), flip_x, flip_y));
  }
  t.check();
}

TEST(CpuMatmul, SpansSeveralBlocksOnEachSide) {
  Trial t;
  t.output(t.b.linear(t.input({13, 1100}), t.weight({37, 1100}), t.weight({37})));
  t.output(t.b.matmul(t.input({530, 9}), t.weight({19, 530}), true, true));
  t.output(t.b.linear(t.input({7, 1024}), t.weight({130, 1024})));
  t.output(t.b.matmul(t.input({1500, 5}), t.input({5, 70})));
  t.check();
}

TEST(CpuMatmul, MatchesWithFewColumns) {
  Trial t;
  for (const std::int64_t n : {1, 2, 3, 8}) {
    const Var y = t.b.linear(t.input({205, 71}), t.weight({n, 71}), t.weight({n}));
    t.output(t.b.unary("tanh", y + t.input(y.shape())));
    t.output(t.b.matmul(t.input({2, 700, 7}), t.input({2, 700, n}), true) * 0.04);
    t.output(t.b.op("conv", {{"x", t.input({1, 1, 190})}, {"weight", t.weight({n, 1, 65})}}));
  }
  t.check();
}

TEST(CpuMatmul, BroadcastsBatchesAndTakesVectors) {
  Trial t;
  t.output(t.b.matmul(t.input({2, 1, 5, 7}), t.input({3, 7, 9})));
  t.output(t.b.transpose(t.b.matmul(t.input({2, 3, 5, 7}), t.input({2, 3, 7, 9})), {0, 2, 1, 3}));
  t.output(t.b.matmul(t.input({7}), t.input({3, 7, 9})));
  t.output(t.b.matmul(t.input({3, 5, 7}), t.weight({7})));
  t.output(t.b.matmul(t.weight({5, 7}), t.input({3, 9, 7}), false, true));
  t.output(t.b.linear(t.b.transpose(t.input({3, 7, 5}), {0, 2, 1}), t.weight({11, 7})));
  t.output(t.b.op("einsum", {{"values", std::vector{t.input({2, 3, 4, 5}), t.input({2, 5, 4, 6})}},
                             {"equation", "nchw,nwhu->nchu"}}));
  t.check();
}

TEST(CpuMatmul, FusesItsEpilogue) {
  for (const std::int64_t rows : {1, 11}) {
    Trial t;
    const Var scaled = t.b.matmul(t.input({rows, 19}), t.weight({19, 37})) * 0.25;
    const Var sum = scaled + t.weight({37}) + t.input({rows, 37});
    t.output(t.b.unary("gelu", t.b.unary("relu6", sum)));
    t.check();
    EXPECT_THAT(t.steps(), ElementsAre("matmul+mul+add+add+relu6+gelu"));
  }
}

TEST(CpuMatmul, ReadsSixteenBitWeightsAsTheyAre) {
  Trial t;
  for (const std::int64_t rows : {1, 2, 3, 4, 9}) {
    for (const DType dtype : {DType::fp16, DType::bf16}) {
      const Tensor narrow = t.random.normal(dtype, {21, 43}, 0.2);
      t.output(t.b.linear(t.input({rows, 43}), t.b.cast(t.b.constant(narrow), DType::fp32)));
      t.output(t.b.matmul(t.input({rows, 21}), t.b.constant(narrow.to(DType::fp32))));
    }
  }
  t.check();
}

Var quantized(Trial& t, DType dtype, const Shape& shape, const Shape& blocks, bool shifted) {
  const double span = 1 << bits_of(dtype);
  const double low = is_unsigned(dtype) ? 0 : -span / 2;
  const Tensor codes = t.random.uniform(DType::fp32, shape, low, low + span).to(dtype);
  return t.b.op(
      "constexpr_blockwise_shift_scale",
      {{"data", codes},
       {"scale", t.random.uniform(DType::fp32, blocks, 0.1 / span, 1 / span)},
       {"offset", shifted ? t.b.constant(t.random.normal(DType::fp32, blocks, 3)) : Var()}});
}

TEST(CpuMatmul, ReadsQuantizedWeightsAsTheyAre) {
  Trial t;
  for (const DType dtype : {DType::int8, DType::uint8, DType::int4, DType::uint4}) {
    for (const std::int64_t rows : {1, 3, 7}) {
      const bool shifted = rows != 3;
      const auto linear = [&](std::int64_t depth, const Shape& blocks) {
        t.output(
            t.b.linear(t.input({rows, depth}), quantized(t, dtype, {21, depth}, blocks, shifted)));
      };
      linear(35, {21, 1});
      linear(54, {7, 3});
      linear(15, {1, 3});
      t.output(t.b.matmul(t.input({rows, 20}), quantized(t, dtype, {20, 18}, {2, 9}, shifted)));
    }
    t.output(t.b.linear(t.input({6, 640}), quantized(t, dtype, {5, 640}, {5, 20}, true)));
    t.output(t.b.op("conv", {{"x", t.input({1, 6, 9})},
                             {"weight", quantized(t, dtype, {10, 3, 3}, {10, 1, 1}, true)},
                             {"groups", 2}}));
    t.output(t.b.op("gather", {{"x", quantized(t, dtype, {21, 8}, {21, 2}, true)},
                               {"indices", t.input(ints({3}, {20, 0, -2}))}}));
  }
  t.check(5e-5);
}

TEST(CpuMatmul, GivesTheSameBitsWithAnyNumberOfThreads) {
  Builder b;
  Random random(3);
  const Var x = b.input("x", DType::fp32, {50, 700});
  const Var y = b.linear(x, b.constant(random.normal(DType::fp32, {90, 700})));
  const Program program = b.build({{"y", b.softmax(y)}});
  const NamedTensors inputs{{"x", random.normal(DType::fp32, {50, 700})}};
  const auto with = [&](int threads) {
    return Model(program, {.device = "cpu", .threads = threads}).predict(inputs).at("y");
  };
  EXPECT_EQ(with(1), with(3));
}

TEST(CpuMatmul, HandsLargeProductsToBlas) {
  EXPECT_THAT(error_of([] { kernels::simd::use_blas("no-such-library"); }),
              HasSubstr("cblas_sgemm"));
  constexpr const char* kLibrary = "libopenblas.so.0";
  setenv("OPENBLAS_NUM_THREADS", "1", 1);
  if (dlopen(kLibrary, RTLD_NOW) == nullptr) GTEST_SKIP() << "OpenBLAS is not installed";
  kernels::simd::use_blas(kLibrary);
  Trial t;
  const Var y = t.b.linear(t.input({70, 230}), t.weight({67, 230}), t.weight({67}));
  t.output(t.b.unary("relu", y + t.input({70, 67})));
  t.output(t.b.matmul(t.input({230, 70}), t.input({67, 230}), true, true) * 0.1);
  t.output(t.b.op("conv", {{"x", t.input({1, 32, 13, 13})}, {"weight", t.weight({33, 32, 3, 3})}}));
  t.check();
  kernels::simd::use_blas("");
}

}  // namespace
}  // namespace milane::testing

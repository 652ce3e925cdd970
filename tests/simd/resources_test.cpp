#include "devices/cpu/plan/weights.h"
#include "support/allocations.h"
#include "support/programs.h"
#include "trial.h"

namespace milane::testing {
namespace {

TEST(CpuResources, ABoundRunAllocatesNothing) {
  Trial t;
  Builder& b = t.b;
  const Var image = b.input("image", DType::fp32, {1, 32, 8, 8});
  const Var features =
      b.op("conv", {{"x", image}, {"weight", t.weight({32, 32, 3, 3})}, {"pad_type", "same"}});
  const Var words = b.op(
      "gather", {{"x", t.weight({9, 64})}, {"indices", b.input("ids", DType::int32, {32}) + 1}});
  const Var x = b.op("layer_norm", {{"x", b.reshape(features, {32, 64}) + words}, {"axes", {1}}});
  const Var mixed = b.matmul(b.softmax(b.matmul(x, x, false, true)), x);
  const Var y = b.cast(b.concat({b.linear(mixed, t.weight({5, 64})), x}, 1), DType::fp16);
  const Binding binding = Model(b.build({{"y", y}}), {.device = "cpu", .threads = 1}).bind();
  binding.run();
  const std::int64_t before = allocation_count;
  binding.run();
  EXPECT_GT(before, 0);
  EXPECT_EQ(allocation_count, before);
}

devices::cpu::Packed packed_in_new_program(const Tensor& weight) {
  Builder b;
  const Var y = b.linear(b.input("x", DType::fp32, {1, 3}), b.constant(weight));
  const mil::FunctionPtr function = function_of(b.build({{"y", y}}));
  const devices::cpu::Constants constants(*function);
  return devices::cpu::Weights(constants, ThreadPool::shared(1))
      .pack(function->body.ops[0]->input("weight"), kernels::simd::WeightLayout::by_columns(2, 3));
}

TEST(CpuResources, ProgramsSharePackedWeightsUntilTheyChange) {
  Tensor weight = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  const devices::cpu::Packed first = packed_in_new_program(weight);
  EXPECT_EQ(first->encoding(), kernels::simd::Encoding::bf16);
  EXPECT_EQ(packed_in_new_program(weight), first);

  weight.mutable_values<float>()[4] = 0.1F;
  std::vector<float> column(3);
  packed_in_new_program(weight)->read_column(1, column.data());
  EXPECT_THAT(column, ElementsAre(4, 0.1F, 6));
}

}  // namespace
}  // namespace milane::testing

#include "kernels/simd/expression.h"

#include <algorithm>
#include <new>

#include "base/fail.h"
#include "kernels/simd/block.h"
#include "kernels/simd/machine.h"

namespace milane::kernels::simd {
namespace {

// 4 KiB a register: a handful of them fit level 1, and a call is repaid a hundred vectors over.
constexpr std::int64_t kRegisterFloats = 1024;
// From this length on, a block is part of one row, so that a broadcast input needs no copy.
constexpr std::int64_t kLongRow = 256;
constexpr std::int64_t kElementGrain = 1 << 13;

Loops expression_loops(const Shape& shape, const std::vector<Arrangement>& inputs,
                       const Arrangement& output) {
  std::vector<Shape> strides{output.strides};
  for (const Arrangement& input : inputs) strides.push_back(input.strides);
  return {shape, strides, 2};
}

}  // namespace

Evaluator::Evaluator(const Expression& expression, const Shape& shape,
                     const std::vector<Arrangement>& inputs, const Arrangement& output)
    : terms_(expression.terms()),
      dtypes_{output.dtype},
      loops_(expression_loops(shape, inputs, output)),
      blocks_(loops_.lengths, loops_.lengths.back() < kLongRow ? kRegisterFloats : 1,
              kRegisterFloats) {
  if (terms_.size() > Expression::kMaxTerms) fail("an expression has {} terms", terms_.size());
  for (const Arrangement& input : inputs) dtypes_.push_back(input.dtype);
  std::ranges::replace(dtypes_, DType::int32, DType::fp32);  // Its bits are carried as they are.
  assign_registers();
}

void Evaluator::assign_registers() {
  const auto count = static_cast<int>(terms_.size());
  std::vector<int> last_use(count, count);
  for (int i = 0; i < count; ++i) {
    for (const int operand : terms_[i].operands) {
      if (operand != Expression::kNone) last_use[operand] = i;
    }
  }
  std::vector<int> spare;
  for (int i = 0; i < count; ++i) {
    for (const int operand : terms_[i].operands) {
      if (operand == Expression::kNone || last_use[operand] != i) continue;
      last_use[operand] = count;
      if (!terms_[operand].literal) spare.push_back(register_of_[operand]);
    }
    if (terms_[i].literal) {
      register_of_.push_back(0);
    } else if (spare.empty()) {
      register_of_.push_back(registers_++);
    } else {
      register_of_.push_back(spare.back());
      spare.pop_back();
    }
  }
}

void Evaluator::run(std::span<const void* const> inputs, void* output, ThreadPool& pool) const {
  const auto task = [&](std::int64_t begin, std::int64_t end) {
    constexpr std::int64_t kTable = Expression::kMaxTerms * sizeof(Operand) / sizeof(float);
    float* const area = scratch(Scratch::task, kTable + registers_ * kRegisterFloats);
    auto* const values = new (area) Operand[terms_.size()];
    for (std::int64_t i = begin; i < end; ++i) {
      evaluate(blocks_[i], inputs, output, values, area + kTable);
    }
  };
  pool.run_ranges(blocks_.count(), blocks_.grain(kElementGrain), task);
}

Operand Evaluator::load_input(int index, const void* data, const Blocks::Block& block,
                              float* buffer) const {
  const Shape& steps = loops_.steps[index + 1];
  const Strided from = Strided{data, steps.end()[-2], steps.back(), dtypes_[index + 1]}
                           .moved(loops_.offset(index + 1, block.plane, 2))
                           .at(block.row, block.column);
  const bool one_run = block.rows == 1 || from.row_stride == block.columns * from.column_stride;
  if (from.dtype == DType::fp32 && one_run && (from.column_stride | 1) == 1) {
    return {from.floats(), from.column_stride == 0};
  }
  load_block(from, block.rows, block.columns, buffer, block.columns);
  return {buffer};
}

void Evaluator::evaluate(const Blocks::Block& block, std::span<const void* const> inputs,
                         void* output, Operand* values, float* registers) const {
  const std::int64_t count = block.rows * block.columns;
  const std::int64_t offset =
      loops_.offset(0, block.plane, 2) + block.row * loops_.steps[0].end()[-2] + block.column;
  float* const direct = dtypes_[0] == DType::fp32 ? static_cast<float*>(output) + offset : nullptr;
  const std::size_t last = terms_.size() - 1;
  for (std::size_t i = 0; i <= last; ++i) {
    const Expression::Term& term = terms_[i];
    float* const own = registers + register_of_[i] * kRegisterFloats;
    if (term.literal) {
      values[i] = {&*term.literal, true};
    } else if (term.input != Expression::kNone) {
      values[i] = load_input(term.input, inputs[term.input], block, own);
    } else {
      std::array<Operand, 3> operands;
      bool scalar = i != last;
      for (std::size_t j = 0; j < operands.size() && term.operands[j] != Expression::kNone; ++j) {
        operands[j] = values[term.operands[j]];
        scalar = scalar && operands[j].scalar;
      }
      float* const to = i == last && direct != nullptr ? direct : own;
      apply(term.operation, operands.data(), to, scalar ? 1 : count);
      values[i] = {to, scalar};
    }
  }
  if (direct == nullptr) {
    store_row(values[last].data, count, dtypes_[0],
              static_cast<std::byte*>(output) + offset * (bits_of(dtypes_[0]) / 8));
  }
}

}  // namespace milane::kernels::simd

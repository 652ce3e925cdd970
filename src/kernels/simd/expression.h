#pragma once

// A chain of elementwise ops as one pass over memory. Each operation runs over a block that fits
// level 1, so nothing is generated at run time and intermediate values never reach level 2.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "kernels/simd/copy.h"
#include "kernels/simd/loops.h"
#include "kernels/simd/operation.h"

namespace milane::kernels::simd {

/// A formula. Each call adds a term and returns its index.
class Expression {
 public:
  static constexpr int kMaxTerms = 256;
  static constexpr int kNone = -1;

  struct Term {
    int input = kNone;
    std::optional<float> literal;
    Operation operation = Operation::identity;
    std::array<int, 3> operands{kNone, kNone, kNone};
  };

  int input(int index) { return add({.input = index}); }
  int literal(float value) { return add({.literal = value}); }
  int apply(Operation operation, int a, int b = kNone, int c = kNone) {
    return add({.operation = operation, .operands = {a, b, c}});
  }
  const std::vector<Term>& terms() const { return terms_; }

 private:
  int add(const Term& term) {
    terms_.push_back(term);
    return static_cast<int>(terms_.size()) - 1;
  }

  std::vector<Term> terms_;
};

/// The last term of an expression, an operation, over a shape that is not empty. The output is
/// fp32, fp16, int32 or bool, and dense in some order of its axes. An int32 array is for the
/// integer operations; any other input becomes a float.
class Evaluator {
 public:
  Evaluator(const Expression& expression, const Shape& shape,
            const std::vector<Arrangement>& inputs, const Arrangement& output);

  void run(std::span<const void* const> inputs, void* output, ThreadPool& pool) const;

 private:
  void assign_registers();
  Operand load_input(int index, const void* data, const Blocks::Block& block, float* buffer) const;
  void evaluate(const Blocks::Block& block, std::span<const void* const> inputs, void* output,
                Operand* values, float* registers) const;

  std::vector<Expression::Term> terms_;
  std::vector<DType> dtypes_;  // The output's, then the inputs'.
  Loops loops_;
  Blocks blocks_;
  std::vector<int> register_of_;
  int registers_ = 0;
};

}  // namespace milane::kernels::simd

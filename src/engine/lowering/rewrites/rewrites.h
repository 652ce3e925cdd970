#pragma once

// The rewrite of each rule. A rewrite is only ever given an op that its rule has found, and so
// does not test the rule's condition again. What it makes may break another rule: `mend` goes on.

#include <string_view>
#include <vector>

#include "engine/chip.h"
#include "engine/rules/ranges.h"
#include "mil/rewrite.h"

namespace milane::engine {

/// An op of fp16 or bool values, all of static shape, and the function that replaces it.
struct Site {
  const mil::Op& op;
  mil::Rewriter& r;
  Builder& b;
  const Chip& chip;
  Ranges& ranges;  ///< Of the old function.

  /// What an argument has become; empty if the op has none of that name.
  Var operator[](std::string_view parameter) const { return r[op.find(parameter)]; }
  /// The same op with these arguments changed.
  Var with(const Operands& changes) const { return r.copy_with(op, changes).at(0); }
  const Shape& shape() const { return op.result().shape(); }
};

/// The new results of an op. None if the rewrite cannot help.
struct Replacement {
  Replacement() = default;
  // NOLINTBEGIN(*-explicit-constructor): a rewrite returns its results as they are.
  Replacement(Var result) : results(result ? 1 : 0, result) {}
  Replacement(std::vector<Var> several) : results(std::move(several)) {}
  // NOLINTEND(*-explicit-constructor)

  std::vector<Var> results;
};

/// No rewrite cuts an op into more parts than this; the CPU does better with what is left.
inline constexpr std::int64_t kMostParts = 64;

// arithmetic.cpp and movement.cpp: ops that the engine lacks, by kind.
Replacement decompose_arithmetic(const Site& at);
Replacement decompose_movement(const Site& at);
Replacement pad_by_concat(const Site& at);

// convolution.cpp
Replacement narrow_kernel(const Site& at);
Replacement convolve_by_planes(const Site& at);
Replacement convolve_each_sample(const Site& at);

// ranks.cpp
Replacement merge_axes(const Site& at);
Replacement fold_batch_axes(const Site& at);

// tiling.cpp
Replacement tile_long_axis(const Site& at);
Replacement halve_sums(const Site& at);

// patterns.cpp: combinations that the compiler refuses.
Replacement subtract_from_itself(const Site& at);
Replacement affine_after_reshape(const Site& at);
Replacement square_by_mul(const Site& at);
Replacement shield_weight(const Site& at);
Replacement rotate_by_matrix(const Site& at);
Replacement reduce_last_axis(const Site& at);

// faults.cpp: ops that compile, and are silently wrong.
Replacement attend_with_mask(const Site& at);
Replacement scale_at_full_shape(const Site& at);
Replacement round_small_only(const Site& at);
Replacement stable_softplus(const Site& at);
Replacement shifted_log_sum_exp(const Site& at);
Replacement log_softmax(const Site& at);
Replacement slice_off_the_width(const Site& at);
Replacement concat_off_the_width(const Site& at);
Replacement shrink_int8_input(const Site& at);
Replacement shrink_products(const Site& at);
Replacement enlarge_products(const Site& at);

}  // namespace milane::engine

#pragma once

// An op as the engine computes it. A step is made for one op with static shapes, and keeps what it
// has prepared between calls. Its float operands may be of any type; its result is fp16.

#include <functional>
#include <optional>

#include "base/thread_pool.h"
#include "engine/chip.h"
#include "kernels/reference.h"

namespace milane::engine::numerics {

using Step = std::function<Tensor(const kernels::Call& call)>;

/// What all steps of a program share. It outlives them.
struct Unit {
  const Chip& chip;
  ThreadPool& pool;
};

/// What the rest of the program adds to a `matmul`, `linear` or convolution.
struct Surroundings {
  /// For each output channel, from an `add` that joins the accumulator.
  std::optional<Tensor> bias;
  /// Activations pass a gain of 16 on their way in.
  bool has_gain = false;
};

/// Of `matmul` and `linear`.
Step matmul_step(const mil::Op& op, const Surroundings& around, const Unit& unit);
/// Of `conv` and `conv_transpose`.
Step convolution_step(const mil::Op& op, const Surroundings& around, const Unit& unit);
Step einsum_step(const mil::Op& op, const Unit& unit);
Step attention_step(const mil::Op& op, const Unit& unit);

// These give an empty step for an op that is not theirs.
Step elementwise_step(const mil::Op& op, const Unit& unit);
Step sum_step(const mil::Op& op, const Unit& unit);

/// In fp16, with ties away from zero.
Tensor as_halves(const Tensor& tensor);
/// As a port takes it in: with +inf for each NaN.
Tensor admitted(const Tensor& tensor);
/// Each element through a table of `tabulated`.
Tensor mapped(const Tensor& x, const Half* table, ThreadPool& pool);
/// Along the last axis.
Tensor softmax(const Tensor& x, const Unit& unit);

/// An op whose arithmetic is not published: the reference kernel, rounded as the engine rounds.
kernels::Results approximate(const kernels::Call& call);

/// The bias of a product, its own or that of its surroundings, in fp16.
std::optional<Tensor> bias_of(const kernels::Call& call, const Surroundings& around);
/// An operand of a product, in fp16 and after any gain.
Tensor factor_of(const kernels::Call& call, std::string_view parameter, bool has_gain,
                 ThreadPool& pool);

}  // namespace milane::engine::numerics

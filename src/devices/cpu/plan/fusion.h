#pragma once

// Finds the ops that run as one kernel. Only the last op of a group has a result that anything
// outside it reads, so the group can run where that op stood.

#include <variant>
#include <vector>

#include "devices/cpu/plan/constants.h"
#include "devices/cpu/plan/view.h"
#include "kernels/simd/panel.h"
#include "mil/ir.h"

namespace milane::devices::cpu {

struct Single {};

/// Elementwise ops with results of one shape.
struct Chain {};

/// The group's first op is a matrix product or a convolution, and the rest its epilogue.
struct FusedProduct {
  const mil::Value* bias = nullptr;
  const mil::Value* residual = nullptr;
  simd::Epilogue epilogue;
};

struct FusedAttention {
  const mil::Value* query = nullptr;
  // These two may be the operands of reshapes that only merge the axes before the last two.
  const mil::Value* key = nullptr;
  const mil::Value* value = nullptr;
  const mil::Value* mask = nullptr;
  bool key_by_columns = false;  ///< Stored as [depth, keys].
  float scale = 1;
};

/// x / sqrt(mean(x^2) + epsilon) * gamma along the last axis.
struct RmsNorm {
  const mil::Value* x = nullptr;
  const mil::Value* gamma = nullptr;
  float epsilon = 0;
};

struct Group {
  std::vector<const mil::Op*> ops;  ///< Each after those that it reads.
  std::variant<Single, Chain, FusedProduct, FusedAttention, RmsNorm> pattern;

  const mil::Op& first() const { return *ops.front(); }
  const mil::Value& result() const { return ops.back()->result(); }
};

/// Every op that needs a step, in an order in which they can run.
std::vector<Group> fuse(const mil::Function& function, const mil::Uses& uses,
                        const Constants& constants);

/// Whether an operand or a result has no elements. The vector kernels leave such ops alone.
bool touches_empty(const mil::Op& op);

}  // namespace milane::devices::cpu

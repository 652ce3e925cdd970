#pragma once

// The steps for each kind of group. Those that return a flag take a single op with no empty tensor,
// and decline one that they cannot run before adding anything.

#include "devices/cpu/plan/planner.h"

namespace milane::devices::cpu {

void emit(Planner& planner, const Group& group);

void emit_chain(Planner& planner, const Group& group);
void emit_matmul(Planner& planner, const Group& group, const FusedProduct& fused);
void emit_convolution(Planner& planner, const Group& group, const FusedProduct& fused);
void emit_attention(Planner& planner, const Group& group, const FusedAttention& fused);
void emit_rms_norm(Planner& planner, const Group& group, const RmsNorm& norm);

bool emit_view(Planner& planner, const mil::Op& op);
bool emit_assembly(Planner& planner, const mil::Op& op);
bool emit_indexing(Planner& planner, const mil::Op& op);
bool emit_regridding(Planner& planner, const mil::Op& op);
bool emit_einsum(Planner& planner, const mil::Op& op);
bool emit_pool(Planner& planner, const mil::Op& op);
bool emit_reduction(Planner& planner, const mil::Op& op);
bool emit_normalization(Planner& planner, const mil::Op& op);
bool emit_lstm(Planner& planner, const mil::Op& op);

/// `fused.epilogue` with the bias and the residual at `frame.data[index]` and the next.
inline simd::Epilogue bind_epilogue(simd::Epilogue epilogue, const Frame& frame,
                                    std::size_t index) {
  epilogue.bias = frame.floats(index);
  epilogue.residual = frame.floats(index + 1);
  return epilogue;
}

/// The order in which a batch of matrices is best written: that of a transpose which follows, if
/// it leaves the rows whole.
Order order_for_readers(const Planner& planner, const mil::Value& value);

}  // namespace milane::devices::cpu

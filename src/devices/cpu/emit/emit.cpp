#include "devices/cpu/emit/emit.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/fail.h"
#include "kernels/reference.h"

namespace milane::devices::cpu {
namespace {

bool emit_state_access(Planner& planner, const mil::Op& op) {
  const bool updates = op.kind == "coreml_update_state";
  if (!updates && op.kind != "read_state" && op.kind != "write_state") return false;
  const View state = planner.view(op.input(updates ? "state" : "input"));
  if (op.kind != "read_state") {
    View data = planner.view(op.input(updates ? "value" : "data"));
    if (!data.same_elements(state)) {
      if (data.storage == state.storage) data = planner.clone(data);
      planner.vacate(state.storage);
      planner.copy(data, state);
    }
  }
  if (op.kind != "write_state") planner.define(op.result(), state);
  return true;
}

/// Any other op, by its reference kernel. This is the one kind of step that allocates.
void emit_reference(Planner& planner, const mil::Op& op) {
  std::vector<std::optional<Tensor>> known;
  std::vector<View> views;
  mil::for_each_operand(op, [&](const mil::Value& value) {
    known.emplace_back();
    if (planner.constants().contains(value)) {
      known.back() = planner.constants().tensor(value);
    } else {
      views.push_back(planner.packed(planner.view(value), value.dtype()));
    }
  });
  for (const mil::Value* result : op.results) {
    views.push_back(planner.temporary(result->dtype(), result->shape()));
    planner.define(*result, views.back());
  }
  planner.step(views, [&op, owner = planner.function(), known, views](const Frame& frame) {
    std::size_t next = 0;
    std::vector<Tensor> operands;
    for (const std::optional<Tensor>& constant : known) {
      if (constant) {
        operands.push_back(*constant);
        continue;
      }
      operands.push_back(Tensor::view(views[next].dtype, views[next].shape, frame.data[next], {}));
      ++next;
    }
    for (const Tensor& result : kernels::evaluate(op, operands)) {
      if (result.shape() != views[next].shape || result.dtype() != views[next].dtype) {
        fail_at(op.location, fmt::format("{} gave {}, but is declared as {}", op.kind,
                                         to_string(result.shape()), to_string(views[next].shape)));
      }
      std::ranges::copy(result.bytes(), static_cast<std::byte*>(frame.data[next++]));
    }
  });
}

void emit_single(Planner& planner, const mil::Op& op) {
  if (emit_state_access(planner, op)) return;
  if (!touches_empty(op)) {
    for (const auto tuned : {emit_view, emit_assembly, emit_indexing, emit_regridding, emit_einsum,
                             emit_pool, emit_reduction, emit_normalization, emit_lstm}) {
      if (tuned(planner, op)) return;
    }
  }
  emit_reference(planner, op);
}

}  // namespace

void emit(Planner& planner, const Group& group) {
  if (std::holds_alternative<Chain>(group.pattern)) {
    emit_chain(planner, group);
  } else if (const auto* product = std::get_if<FusedProduct>(&group.pattern)) {
    (group.first().kind.starts_with("conv") ? emit_convolution : emit_matmul)(planner, group,
                                                                              *product);
  } else if (const auto* attention = std::get_if<FusedAttention>(&group.pattern)) {
    emit_attention(planner, group, *attention);
  } else if (const auto* norm = std::get_if<RmsNorm>(&group.pattern)) {
    emit_rms_norm(planner, group, *norm);
  } else {
    emit_single(planner, group.first());
  }
}

Order order_for_readers(const Planner& planner, const mil::Value& value) {
  const mil::Op* reader = planner.uses().only_user(value);
  if (reader != nullptr && reader->kind == "transpose" && value.rank() > 0) {
    if (Shape order = mil::permutation(*reader); order.back() == value.rank() - 1) return order;
  }
  return row_major(value.rank());
}

}  // namespace milane::devices::cpu

#include "kernels/simd/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "devices/cpu/emit/emit.h"

namespace milane::devices::cpu {
namespace {

/// The offset of each head of an operand that broadcasts to `result`, or has more axes for them.
Shape head_offsets(const View& view, const Shape& result) {
  if (view.shape.size() > result.size()) return view.positions(view.rank() - 2);
  Shape shape = result;
  std::copy(view.shape.end() - 2, view.shape.end(), shape.end() - 2);
  return view.broadcast_to(shape).positions(static_cast<int>(shape.size()) - 2);
}

/// As fp32 [..., queries, keys] with contiguous rows, to be added to the scores.
View additive_mask(Planner& planner, const mil::Value& value, std::int64_t queries,
                   std::int64_t keys) {
  View mask = planner.view(value);
  Shape shape = mask.shape;
  if (shape.size() < 2) shape.insert(shape.begin(), 2 - shape.size(), 1);
  shape.back() = keys;
  mask = mask.broadcast_to(shape);
  if (mask.dtype == DType::boolean) {
    simd::Expression e;
    const int keep = e.input(0);
    e.apply(simd::Operation::select, keep, e.literal(0), e.literal(-INFINITY));
    const View added = planner.temporary(DType::fp32, shape);
    planner.evaluate(e, {mask}, added);
    mask = added;
  } else if (mask.dtype != DType::fp32 || !mask.is_contiguous(mask.rank() - 1)) {
    mask = planner.packed(mask, DType::fp32);
  }
  shape.end()[-2] = queries;
  return mask.broadcast_to(shape);
}

/// Heads are usually joined next, by a transpose that puts the queries before them.
Order attention_order(const Planner& planner, const mil::Value& result) {
  const mil::Op* reader = planner.uses().only_user(result);
  if (reader == nullptr || reader->kind != "reshape") return order_for_readers(planner, result);
  Order order = row_major(result.rank());
  const mil::Op* next = planner.uses().only_user(reader->result());
  if (next != nullptr && next->kind == "transpose") {
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  }
  return order;
}

/// The length of the runs of heads that share their keys and values.
std::int64_t sharing_heads(const std::vector<simd::Head>& heads) {
  const auto shares = [&](std::size_t a, std::size_t b) {
    return heads[a].key == heads[b].key && heads[a].value == heads[b].value;
  };
  std::size_t group = 1;
  while (group < heads.size() && shares(0, group)) ++group;
  for (std::size_t i = 0; i < heads.size(); ++i) {
    if (heads.size() % group != 0 || !shares(i, i - i % group)) return 1;
  }
  return static_cast<std::int64_t>(group);
}

}  // namespace

void emit_attention(Planner& planner, const Group& group, const FusedAttention& fused) {
  const mil::Value& result = group.result();
  const View query = planner.view(*fused.query);
  const View key =
      fused.key_by_columns ? planner.view(*fused.key).flipped() : planner.view(*fused.key);
  const View value = planner.view(*fused.value);
  const View output =
      planner.temporary(DType::fp32, result.shape(), attention_order(planner, result));
  simd::Attention plan{.queries = result.dim(-2),
                       .keys = value.shape.end()[-2],
                       .depth = query.shape.back(),
                       .value_depth = result.dim(-1),
                       .scale = fused.scale,
                       .query = query.matrix(),
                       .key = key.matrix(),
                       .value = value.matrix(),
                       .output_stride = output.strides.end()[-2]};
  View mask;
  if (fused.mask != nullptr) {
    mask = additive_mask(planner, *fused.mask, plan.queries, plan.keys);
    plan.mask_stride = mask.strides.end()[-2];
  }
  std::vector<simd::Head> heads(output.size() / plan.queries / plan.value_depth);
  const std::vector views{query, key, value, mask, output};
  const std::array fields{&simd::Head::query, &simd::Head::key, &simd::Head::value,
                          &simd::Head::mask, &simd::Head::output};
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i].storage == View::kAbsent) continue;
    const Shape offsets = head_offsets(views[i], result.shape());
    for (std::size_t head = 0; head < heads.size(); ++head) heads[head].*fields[i] = offsets[head];
  }
  plan.group = sharing_heads(heads);
  planner.step(views, [plan, heads](const Frame& frame) {
    simd::Attention attention = plan;
    attention.query.data = frame.data[0];
    attention.key.data = frame.data[1];
    attention.value.data = frame.data[2];
    attention.mask = frame.floats(3);
    attention.output = frame.floats(4);
    attention.heads = heads;
    simd::attend(attention, frame.pool);
  });
  planner.define(result, output);
}

}  // namespace milane::devices::cpu

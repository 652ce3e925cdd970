#include <algorithm>
#include <optional>
#include <span>

#include "engine/lowering/rewrites/forms.h"
#include "engine/lowering/rewrites/rewrites.h"
#include "engine/rules/match.h"

namespace milane::engine {
namespace {

using mil::Op;
using mil::Value;

// Columns of one tensor, times a number.
struct Columns {
  const Value* source = nullptr;
  mil::AxisSlice range;
  double factor = 1;
};

std::optional<Columns> as_columns(const Value* part) {
  double factor = 1;
  if (const Op* mul = made_by(*part, "mul")) {
    const bool is_scaled = either_order(*mul, [&](const Value& x, const Value& scale) {
      const std::optional<double> number = lone_number(scale);
      if (!number) return false;
      factor = *number;
      part = &x;
      return true;
    });
    if (!is_scaled) return std::nullopt;
  }
  const Op* op = made_by(*part, "slice_by_index slice_by_size split");
  if (op == nullptr ||
      !std::ranges::equal(std::span(part->shape()).first(part->rank() - 1),
                          std::span(op->input("x").shape()).first(op->input("x").rank() - 1))) {
    return std::nullopt;
  }
  if (op->kind == "split") {
    std::int64_t begin = 0;
    for (std::size_t i = 0; op->results[i] != part; ++i) begin += op->result(i).dim(-1);
    return Columns{&op->input("x"), {.begin = begin, .count = part->dim(-1)}, factor};
  }
  const std::optional<mil::Slice> slice = mil::resolve_slice(*op);
  const auto is_reversed = [](const mil::AxisSlice& range) { return range.stride < 0; };
  if (!slice || std::ranges::any_of(*slice, is_reversed)) return std::nullopt;
  return Columns{&op->input("x"), slice->back(), factor};
}

}  // namespace

Replacement subtract_from_itself(const Site& at) {
  const bool zero_first = at.op.input("x").constant != nullptr;
  const Var sum = at[zero_first ? "y" : "x"];
  const Var zeros = at.b.binary("sub", sum, sum);
  return zeros.shape() == at.shape() ? zeros : zeros + at[zero_first ? "x" : "y"];
}

Replacement affine_after_reshape(const Site& at) {
  const Shape channels = {1, at.shape()[1], 1, 1};
  std::vector<const Op*> steps;
  const Value* source = &at.op.input("x");
  const auto step_back = [&](const Value& x, const Value& constant) {
    if (!mil::is_weight(constant) || constant.shape() != channels || x.shape() != source->shape()) {
      return false;
    }
    steps.push_back(std::exchange(source, &x)->producer);
    return true;
  };
  for (const Op* op = nullptr; (op = made_by(*source, "mul add sub")) != nullptr;) {
    if (!either_order(*op, step_back)) break;
  }
  if (steps.empty()) return {};
  Var y = reshaped(at.r[*source], at.shape());
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const auto flat = [&](std::string_view name) {
      const Value& operand = (*step)->input(name);
      return mil::is_weight(operand) ? reshaped(at.r[operand], {1, channels[1]}) : y;
    };
    y = at.b.binary((*step)->kind, flat("x"), flat("y"));
  }
  return y;
}

Replacement square_by_mul(const Site& at) { return at["x"] * at["x"]; }

Replacement shield_weight(const Site& at) {
  if (at.op.kind == "reshape") return reshaped(at["x"], at.shape());
  return at.with({{at.op.kind == "matmul" ? "y" : "weight", at.r[second_factor(at.op)] + 0.0}});
}

Replacement rotate_by_matrix(const Site& at) {
  constexpr std::int64_t kWidest = 1024;
  std::vector<Columns> parts;
  for (const Value* value : at.op.inputs("values")) {
    const std::optional<Columns> part = as_columns(value);
    const bool fits = part && part->source->dim(-1) <= kWidest && part->source->rank() > 1 &&
                      (parts.empty() || part->source == parts[0].source);
    if (!fits) return concat_off_the_width(at);
    parts.push_back(*part);
  }
  const std::int64_t width = parts[0].source->dim(-1);
  const bool interleaves = at.op.flag("interleave");
  std::vector<float> matrix(at.shape().back() * width);
  std::int64_t first = 0;
  for (const Columns& part : parts) {
    for (std::int64_t i = 0; i < part.range.count; ++i) {
      const std::int64_t row = first + i * (interleaves ? std::ssize(parts) : 1);
      matrix[row * width + part.range.begin + i * part.range.stride] =
          static_cast<float>(part.factor);
    }
    first += interleaves ? 1 : part.range.count;
  }
  const Tensor weight = Tensor::from({at.shape().back(), width}, matrix).to(DType::fp16);
  return at.b.matmul(at.r[*parts[0].source], at.b.constant(weight, "rotation"), false, true);
}

Replacement reduce_last_axis(const Site& at) {
  const Var x = at["x"];
  if (x.dim(1) > at.chip.max_width) return {};
  return reshaped(at.b.reduce(at.op.kind, reshaped(x, {x.dim(0), x.dim(1)}), {1}), at.shape());
}

}  // namespace milane::engine

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/numbers.h"
#include "engine/lowering/rewrites/forms.h"
#include "engine/lowering/rewrites/rewrites.h"
#include "engine/rules/match.h"
#include "mil/window.h"
#include "transforms/fold.h"

namespace milane::engine {
namespace {

// log(1 + exp(-|x|)), which no input overflows.
Var softplus_tail(Var x) {
  Builder b = builder_of(x);
  return b.unary("log", b.unary("exp", b.unary("abs", x) * -1.0) + 1.0);
}

// log(sum(exp(x))), for an `x` whose greatest element is 0.
Var log_sum_exp(Var x, const Shape& axes) {
  Builder b = builder_of(x);
  return b.unary("log", b.reduce("reduce_sum", b.unary("exp", x), axes));
}

// The last two axes change places; a vector becomes a column.
Var off_width(Var x) {
  return x.rank() < 2 ? reshaped(x, {element_count(x.shape()), 1}) : swap_axes(x, -1, -2);
}

Var onto_width(Var x, const Shape& shape) {
  return reshaped(x.dim(-1) == 1 ? x : swap_axes(x, -1, -2), shape);
}

Var slice_turned(Var turned, mil::Slice slice, const Shape& shape) {
  if (slice.size() == 1) slice.insert(slice.begin(), {.count = 1});
  // The old height is the width now, so it is sliced once the axes are back in place.
  const std::size_t last = slice.size() - 1;
  const mil::AxisSlice rows = slice[last - 1];
  slice[last - 1] = std::exchange(slice[last], {.count = turned.dim(-1)});
  Var part = take_slice(turned, slice);
  if (part.dim(-1) == 1) return reshaped(part, shape);
  return reshaped(take_every(swap_axes(part, -1, -2), -2, rows), shape);
}

// The same product with an operand times `factor`, a power of two, and the result divided by it.
Var rescaled_product(const Site& at, std::string_view operand, double factor) {
  const Var scaled = transforms::as_constant(at[operand] * factor);
  const Var y = at.with({{operand, scaled}, {"bias", Var()}}) * (1 / factor);
  if (!at["bias"]) return y;
  Shape shape = at["bias"].shape();
  if (at.op.kind != "linear") shape.insert(shape.end(), y.rank() - 2, 1);
  return y + reshaped(at["bias"], shape);
}

}  // namespace

Replacement attend_with_mask(const Site& at) {
  Var mask = at["attn_mask"];
  if (mask.dtype() == DType::boolean) {
    mask = transforms::as_constant((at.b.cast(mask, DType::fp16) - 1.0) * double{kHalfMax});
  }
  // Scaling first keeps the sums from saturating.
  const Var query = at["query"] * (1 / std::sqrt(static_cast<double>(at["query"].dim(-1))));
  const Var scores = at.b.matmul(query, at["key"], false, true) + mask;
  return at.b.matmul(at.b.softmax(scores), at["value"]);
}

Replacement scale_at_full_shape(const Site& at) {
  if (element_count(at.shape()) == 1) return {};
  const char* name = at.op.input("x").constant ? "x" : "y";
  const Tensor* scale = at.op.constant(name);
  return at.with(
      {{name, scale != nullptr
                  ? at.b.constant(Tensor::full(DType::fp16, at.shape(), scale->at(0)), "scale")
                  : transforms::absent_constant(at.b, "scale", at.op.result().type)}});
}

// From 1024 every fp16 number is whole.
Replacement round_small_only(const Site& at) {
  const Var x = at["x"];
  const Var is_small = at.b.binary("less", at.b.unary("abs", x), 1024);
  return at.b.select(is_small, at.b.unary("round", clipped(x, -1023.5, 1023.5)), x);
}

Replacement stable_softplus(const Site& at) {
  const Var linear = at.b.unary("relu", at["x"]);
  return linear + softplus_tail(at["x"]);
}

Replacement shifted_log_sum_exp(const Site& at) {
  const std::vector<int> listed = mil::reduction_axes(at.op);
  const Shape axes(listed.begin(), listed.end());
  const Var greatest = at.b.reduce("reduce_max", at["x"], axes);
  return reshaped(greatest + log_sum_exp(at["x"] - greatest, axes), at.shape());
}

Replacement log_softmax(const Site& at) {
  std::vector<const mil::Op*> views;
  const mil::Value* probabilities = &before_views(at.op.input("x"));
  for (const mil::Value* v = &at.op.input("x"); v != probabilities; v = &v->producer->input("x")) {
    views.insert(views.begin(), v->producer);
  }
  const mil::Op& softmax = *probabilities->producer;
  if (probabilities->dtype() != DType::fp16 || !probabilities->type.is_static()) return {};
  const Shape axis = {softmax.integer("axis")};
  const Var x = at.r[softmax.input("x")];
  const Var shifted = x - at.b.reduce("reduce_max", x, axis);
  Var y = shifted - log_sum_exp(shifted, axis);
  for (const mil::Op* view : views) y = at.r.copy_with(*view, {{"x", y}})[0];
  // The op is log(p + epsilon).
  const Tensor* epsilon = at.op.constant("epsilon");
  if (epsilon == nullptr || round_to_half(static_cast<float>(epsilon->at(0))) <= 0) return y;
  const double least = std::log(epsilon->at(0));
  const Var greater = at.b.binary("maximum", y, least);
  return greater + softplus_tail(y - least);
}

Replacement slice_off_the_width(const Site& at) {
  const Var turned = off_width(at["x"]);
  if (at.op.kind != "split") {
    const std::optional<mil::Slice> slice = mil::resolve_slice(at.op);
    return slice ? slice_turned(turned, *slice, at.shape()) : Var();
  }
  std::vector<Var> parts;
  std::int64_t begin = 0;
  for (const mil::Value* part : at.op.results) {
    parts.push_back(onto_width(take(turned, -2, begin, part->dim(-1)), part->shape()));
    begin += part->dim(-1);
  }
  return parts;
}

Replacement concat_off_the_width(const Site& at) {
  std::vector<Var> parts;
  for (const mil::Value* part : at.op.inputs("values")) parts.push_back(off_width(at.r[*part]));
  return onto_width(at.with({{"values", parts}, {"axis", -2}}), at.shape());
}

// The weight's scale grows as the input shrinks, so each product stays what it was.
Replacement shrink_int8_input(const Site& at) {
  constexpr double kFactor = 16;
  const char* second = at.op.kind == "matmul" ? "y" : "weight";
  const bool weight_first = mil::is_weight(at.op.input("x"));
  const char* weight = weight_first ? "x" : second;
  const char* input = weight_first ? second : "x";
  const mil::Op* decoder = made_by(at.op.input(weight), "constexpr_affine_dequantize");
  if (decoder == nullptr) return rescaled_product(at, input, 1 / kFactor);
  const mil::Value& scale = decoder->input("scale");
  if (scale.data() != nullptr && Range::of(*scale.data()).magnitude() * 255 * kFactor > kHalfMax) {
    return rescaled_product(at, input, 1 / kFactor);
  }
  const Var larger = transforms::as_constant(at.r[scale] * kFactor);
  return at.with({{weight, at.r.copy_with(*decoder, {{"scale", larger}})[0]},
                  {input, at[input] * (1 / kFactor)}});
}

// By more than the 2 that the result needs, since a partial sum may be larger than the whole.
Replacement shrink_products(const Site& at) { return rescaled_product(at, "x", 1.0 / 16); }

Replacement enlarge_products(const Site& at) {
  const double x = at.ranges.of(at.op.input("x")).magnitude();
  const double sum =
      x * at.ranges.of(second_factor(at.op)).magnitude() * static_cast<double>(terms_of_sum(at.op));
  const double room = std::min(0x1p14 / std::max(x, sum), 0x1p14);
  return room >= 2 ? rescaled_product(at, "x", std::exp2(std::floor(std::log2(room)))) : Var();
}

}  // namespace milane::engine

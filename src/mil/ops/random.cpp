#include "base/fail.h"
#include "mil/ops/families.h"
#include "mil/ops/require.h"

namespace milane::mil {
namespace {

/// The distribution's parameters give the dtype, and `shape` the shape.
std::vector<Type> infer_distribution(const Op& op) {
  require_single(op, {"seed"});
  DType dtype = DType::fp32;
  for (const char* parameter : {"prob", "mean", "stddev", "low", "high"}) {
    require_single(op, {parameter});
    if (const Value* value = op.find(parameter)) dtype = value->dtype();
  }
  require_rank_between(op, "shape", 1, 1);
  const Value& lengths = op.input("shape");
  if (!lengths.type.is_static()) return {unranked_tensor(dtype)};
  if (lengths.dim(0) > kMaxRank)
    fail("'shape' has {} axes, past the limit of {}", lengths.dim(0), kMaxRank);
  if (lengths.data() == nullptr) return {{dtype, Shape(lengths.dim(0), kUnknown)}};
  const Shape shape = op.integers("shape");
  for (const std::int64_t length : shape) {
    if (length < 0) fail("'shape' holds the negative length {}", length);
  }
  return {{dtype, shape}};
}

std::vector<Type> infer_categorical(const Op& op) {
  require_choice(op, "mode", {"logits", "probs"});
  require_single(op, {"seed"});
  require_rank_between(op, "x", 1, kMaxRank);
  if (op.integer("size") < 1) fail("'size' is {}, but must be at least 1", op.integer("size"));
  Type type = op.input("x").type;
  if (!type.ranked) return {type};
  if (type.dim(-1) == 0) fail("x has no category to draw");
  type.shape.back() = op.integer("size");
  return {type};
}

}  // namespace

void define_random(OpTable& table) {
  const Parameter shape = tensor("shape", kInt32);
  const Parameter seed = constant("seed", kInt32).defaults_to(-1);
  const auto number = [](std::string_view name, double otherwise) {
    return constant(name, kFloats, 'T').defaults_to(otherwise);
  };
  table.add("random_bernoulli", {shape, number("prob", 0.5), seed}, infer_distribution);
  table.add("random_normal", {shape, number("mean", 0), number("stddev", 1), seed},
            infer_distribution);
  table.add("random_uniform", {shape, number("low", 0), number("high", 1), seed},
            infer_distribution);
  table.add("random_categorical",
            {tensor("x", kFloats, 'T'), constant("mode", kString).defaults_to("logits"),
             constant("size", kInt32).defaults_to(1), seed},
            infer_categorical);
}

}  // namespace milane::mil

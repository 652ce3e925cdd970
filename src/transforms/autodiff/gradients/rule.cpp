#include "transforms/autodiff/gradients/rule.h"

#include <algorithm>

#include "base/fail.h"

namespace milane::transforms {

Var Tape::gradient(const mil::Value& value) {
  const Var known = gradients[value.id];
  return known ? known : forward.b.constant(Tensor(value.dtype(), value.shape()));
}

void Tape::add(const mil::Value& value, Var term) {
  Var& sum = gradients[value.id];
  sum = sum ? sum + term : term;
}

void Backward::give(std::string_view parameter, FunctionRef<Var()> term) {
  if (const mil::Value* argument = op.find(parameter)) give(*argument, term);
}

void Backward::give(const mil::Value& argument, FunctionRef<Var()> term) {
  if (!tape_.active[argument.id]) return;
  if (!argument.type.is_static() || !op.result().type.is_static())
    fail_at(op.location, fmt::format("{} has no gradient where a shape depends on data", op.kind));
  tape_.add(argument, b.cast(sum_to(b, term(), argument.shape()), argument.dtype()));
}

const GradientRules& gradient_rules() {
  static const GradientRules all = [] {
    GradientRules rules;
    for (const auto add :
         {add_activation_gradients, add_elementwise_gradients, add_linear_gradients,
          add_movement_gradients, add_reduction_gradients, add_window_gradients}) {
      add(rules);
    }
    return rules;
  }();
  return all;
}

Var sum_to(Builder& b, Var x, const Shape& shape) {
  const std::int64_t extra = x.rank() - std::ssize(shape);
  Shape axes;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis)
    if (x.dim(axis) != 1 && (axis < extra || shape[axis - extra] == 1)) axes.push_back(axis);
  return b.reshape(axes.empty() ? x : b.reduce("reduce_sum", x, axes), shape);
}

Var where(Builder& b, Var x, Var compared, std::string_view relation, const Operand& bound) {
  return b.select(b.binary(relation, compared, bound), x, 0.0);
}

Var reframe(Builder& b, Var x, int axis, std::int64_t begin, std::int64_t length, double fill) {
  const std::int64_t before = std::max<std::int64_t>(0, -begin);
  const std::int64_t after = std::max<std::int64_t>(0, begin + length - x.dim(axis));
  if (before > 0 || after > 0) {
    Shape amounts(2 * static_cast<std::size_t>(x.rank() - axis), 0);
    amounts[0] = before;
    amounts[1] = after;
    x = b.op("pad", {{"x", x}, {"pad", amounts}, {"mode", "constant"}, {"constant_val", fill}});
  }
  return b.slice(x, axis, begin + before, length);
}

Var softmax_gradient(Builder& b, Var y, Var dy, std::int64_t axis) {
  return y * (dy - b.reduce("reduce_sum", dy * y, {axis}));
}

}  // namespace milane::transforms

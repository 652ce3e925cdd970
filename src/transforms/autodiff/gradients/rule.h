#pragma once

// A rule turns the gradient of an op's result into those of its operands, as ordinary ops:
//
//   rules["mul"] = [](Backward& g) {
//     g.give("x", [&] { return g.dy() * g["y"]; });
//     g.give("y", [&] { return g.dy() * g["x"]; });
//   };

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "mil/rewrite.h"

namespace milane::transforms {

/// The state of one reverse walk. The tables go by the ids of the source's values.
struct Tape {
  mil::Rewriter& forward;
  std::vector<bool> active;
  std::vector<Var> gradients;

  /// Zeros if it has been given none.
  Var gradient(const mil::Value& value);
  void add(const mil::Value& value, Var term);
};

/// What a rule sees of one op.
class Backward {
 public:
  Backward(const mil::Op& source, Tape& tape) : op(source), b(tape.forward.b), tape_(tape) {}

  const mil::Op& op;
  Builder& b;

  /// The forward value of an argument or of the result.
  Var operator[](std::string_view parameter) { return (*this)[op.input(parameter)]; }
  Var operator[](const mil::Value& value) { return tape_.forward[value]; }
  Var y() { return (*this)[op.result()]; }
  Var dy(std::size_t result = 0) { return tape_.gradient(op.result(result)); }

  /// Calls `term` only if the argument is there and needs a gradient. The term is summed over the
  /// axes along which the argument was broadcast, and cast to its type.
  void give(std::string_view parameter, FunctionRef<Var()> term);
  void give(const mil::Value& argument, FunctionRef<Var()> term);

 private:
  Tape& tape_;
};

using GradientRules = std::map<std::string_view, void (*)(Backward&)>;

const GradientRules& gradient_rules();

void add_activation_gradients(GradientRules& rules);
void add_elementwise_gradients(GradientRules& rules);
void add_linear_gradients(GradientRules& rules);
void add_movement_gradients(GradientRules& rules);
void add_reduction_gradients(GradientRules& rules);
void add_window_gradients(GradientRules& rules);

// What several families need.

/// Undoes a broadcast from `shape`.
Var sum_to(Builder& b, Var x, const Shape& shape);
/// `x` where `compared` stands in that relation to `bound`, else 0.
Var where(Builder& b, Var x, Var compared, std::string_view relation, const Operand& bound);
/// `length` elements of an axis from `begin` on, with `fill` for those that lie outside it.
Var reframe(Builder& b, Var x, int axis, std::int64_t begin, std::int64_t length, double fill = 0);
/// The gradient of the scores, from the result of a softmax and its gradient.
Var softmax_gradient(Builder& b, Var y, Var dy, std::int64_t axis);

}  // namespace milane::transforms

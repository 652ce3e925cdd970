#include <cmath>
#include <numbers>

#include "transforms/autodiff/gradients/rule.h"

namespace milane::transforms {
namespace {

void quotient_gradient(Backward& g) {
  g.give("x", [&] { return g.dy() / g["y"]; });
  // Summed before the division, which is then of few elements.
  g.give("y", [&] { return sum_to(g.b, g.dy() * g.y(), g["y"].shape()) / g["y"] * -1.0; });
}

void power_gradient(Backward& g) {
  // Each is 0 where the formula would give 0 times infinity.
  g.give("x", [&] {
    const Var slope = g["y"] * g.b.binary("pow", g["x"], g["y"] - 1.0);
    return g.dy() * where(g.b, slope, g["y"], "not_equal", 0.0);
  });
  g.give("y", [&] {
    const Var slope = g.y() * g.b.op("log", {{"x", g["x"]}, {"epsilon", 0.0}});
    return g.dy() * where(g.b, slope, g["x"], "not_equal", 0.0);
  });
}

/// `x` has the gradient where it stands in `relation` to `y`, and `y` has it elsewhere.
void choice_gradient(Backward& g, std::string_view relation) {
  const Var chosen = g.b.binary(relation, g["x"], g["y"]);
  g.give("x", [&] { return g.b.select(chosen, g.dy(), 0.0); });
  g.give("y", [&] { return g.b.select(chosen, 0.0, g.dy()); });
}

void add_binary_gradients(GradientRules& rules) {
  rules["add"] = [](Backward& g) {
    g.give("x", [&] { return g.dy(); });
    g.give("y", [&] { return g.dy(); });
  };
  rules["sub"] = [](Backward& g) {
    g.give("x", [&] { return g.dy(); });
    g.give("y", [&] { return sum_to(g.b, g.dy(), g["y"].shape()) * -1.0; });
  };
  rules["mul"] = [](Backward& g) {
    g.give("x", [&] { return g.dy() * g["y"]; });
    g.give("y", [&] { return g.dy() * g["x"]; });
  };
  rules["real_div"] = quotient_gradient;
  rules["pow"] = power_gradient;
  rules["maximum"] = [](Backward& g) { choice_gradient(g, "greater"); };
  rules["minimum"] = [](Backward& g) { choice_gradient(g, "less"); };
  rules["select"] = [](Backward& g) {
    g.give("a", [&] { return g.b.select(g["cond"], g.dy(), 0.0); });
    g.give("b", [&] { return g.b.select(g["cond"], 0.0, g.dy()); });
  };
}

template <Var (*Term)(Backward& g, Var x, Var dy)>
void unary_gradient(Backward& g) {
  g.give("x", [&] { return Term(g, g["x"], g.dy()); });
}

Var through_abs(Backward& g, Var x, Var dy) { return dy * g.b.unary("sign", x); }
Var through_atan(Backward&, Var x, Var dy) { return dy / (x * x + 1.0); }
Var through_cast(Backward&, Var, Var dy) { return dy; }
Var through_cos(Backward& g, Var x, Var dy) { return dy * g.b.unary("sin", x) * -1.0; }
Var through_exp(Backward& g, Var, Var dy) { return dy * g.y(); }
Var through_exp2(Backward& g, Var, Var dy) { return dy * g.y() * std::numbers::ln2; }
Var through_inverse(Backward& g, Var, Var dy) { return dy * g.y() * g.y() * -1.0; }
Var through_log(Backward& g, Var x, Var dy) { return dy / (x + g.op.real("epsilon")); }
Var through_rsqrt(Backward& g, Var, Var dy) { return dy * -0.5 * g.y() * g.y() * g.y(); }
Var through_sin(Backward& g, Var x, Var dy) { return dy * g.b.unary("cos", x); }
Var through_sqrt(Backward& g, Var, Var dy) { return dy * 0.5 / g.y(); }
Var through_square(Backward&, Var x, Var dy) { return dy * x * 2.0; }
Var through_tanh(Backward& g, Var, Var dy) { return dy * (1.0 - g.y() * g.y()); }

Var through_erf(Backward& g, Var x, Var dy) {
  return dy * g.b.unary("exp", x * x * -1.0) * (2 * std::numbers::inv_sqrtpi);
}

/// For an op that gives either `x` or a bound.
Var through_bounds(Backward& g, Var x, Var dy) { return where(g.b, dy, x, "equal", g.y()); }

}  // namespace

void add_elementwise_gradients(GradientRules& rules) {
  add_binary_gradients(rules);
  rules.insert({{"abs", unary_gradient<through_abs>},
                {"atan", unary_gradient<through_atan>},
                {"cast", unary_gradient<through_cast>},
                {"clip", unary_gradient<through_bounds>},
                {"cos", unary_gradient<through_cos>},
                {"erf", unary_gradient<through_erf>},
                {"exp", unary_gradient<through_exp>},
                {"exp2", unary_gradient<through_exp2>},
                {"inverse", unary_gradient<through_inverse>},
                {"log", unary_gradient<through_log>},
                {"rsqrt", unary_gradient<through_rsqrt>},
                {"sin", unary_gradient<through_sin>},
                {"sqrt", unary_gradient<through_sqrt>},
                {"square", unary_gradient<through_square>},
                {"tanh", unary_gradient<through_tanh>},
                {"threshold", unary_gradient<through_bounds>}});
  for (const char* flat : {"ceil", "floor", "floor_div", "round", "sign"})
    rules[flat] = [](Backward&) {};
}

}  // namespace milane::transforms

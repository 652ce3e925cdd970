#include <cmath>
#include <numbers>

#include "transforms/autodiff/gradients/rule.h"

namespace milane::transforms {
namespace {

/// The derivative of x * sigmoid(u), where `x_du` is x times the derivative of u.
Var gated_slope(Builder& b, Var u, Var x_du) {
  const Var gate = b.unary("sigmoid", u);
  return gate * (x_du * (1.0 - gate) + 1.0);
}

Var gelu_slope(Backward& g, Var x) {
  const std::string& mode = g.op.text("mode");
  if (mode == "SIGMOID_APPROXIMATION") return gated_slope(g.b, x * 1.702, x * 1.702);
  // The slope is 0 or 1 long before 10, and the powers of x then fit fp16.
  x = g.b.op("clip", {{"x", x}, {"alpha", -10.0}, {"beta", 10.0}});
  const Var square = x * x;
  if (mode == "TANH_APPROXIMATION") {
    const double k = 2 * std::sqrt(2 / std::numbers::pi);
    return gated_slope(g.b, x * (square * (0.044715 * k) + k),
                       x * (square * (3 * 0.044715 * k) + k));
  }
  const Var density = g.b.unary("exp", square * -0.5) * (1 / std::sqrt(2 * std::numbers::pi));
  return g.b.unary("erf", x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5 + x * density;
}

Var silu_slope(Backward& g, Var x) { return gated_slope(g.b, x, x); }
Var sigmoid_slope(Backward& g, Var) { return g.y() * (1.0 - g.y()); }
Var softplus_slope(Backward& g, Var x) { return g.b.unary("sigmoid", x); }

Var softsign_slope(Backward& g, Var) {
  const Var rest = 1.0 - g.b.unary("abs", g.y());
  return rest * rest;
}

Var elu_slope(Backward& g, Var x) {
  return g.b.select(g.b.binary("greater", x, 0.0), 1.0, g.y() + g.op.real("alpha"));
}

Var scaled_tanh_slope(Backward& g, Var x) {
  const Var t = g.b.unary("tanh", x * g.op.real("beta"));
  return (1.0 - t * t) * (g.op.real("alpha") * g.op.real("beta"));
}

template <Var (*Slope)(Backward& g, Var x)>
void slope_gradient(Backward& g) {
  g.give("x", [&] { return g.dy() * Slope(g, g["x"]); });
}

/// `dy` where `x` is positive, and `alpha` times that elsewhere.
Var leaky_gradient(Backward& g, const Operand& alpha) {
  return g.b.select(g.b.binary("greater", g["x"], 0.0), g.dy(), g.dy() * alpha);
}

/// `dy` where the result lies strictly between 0 and `high`.
Var unsaturated(Backward& g, double high) {
  return where(g.b, where(g.b, g.dy(), g.y(), "greater", 0.0), g.y(), "less", high);
}

void add_piecewise_gradients(GradientRules& rules) {
  rules["relu"] = [](Backward& g) {
    g.give("x", [&] { return where(g.b, g.dy(), g.y(), "greater", 0.0); });
  };
  rules["relu6"] = [](Backward& g) { g.give("x", [&] { return unsaturated(g, 6); }); };
  rules["sigmoid_hard"] = [](Backward& g) {
    g.give("x", [&] { return unsaturated(g, 1) * g.op.real("alpha"); });
  };
  rules["linear_activation"] = [](Backward& g) {
    g.give("x", [&] { return g.dy() * g.op.real("alpha"); });
  };
  rules["leaky_relu"] = [](Backward& g) {
    g.give("x", [&] { return leaky_gradient(g, g.op.real("alpha")); });
  };
  rules["clamped_relu"] = [](Backward& g) {
    g.give("x", [&] {
      return where(g.b, leaky_gradient(g, g.op.real("alpha")), g.y(), "less", g.op.real("beta"));
    });
  };
  rules["thresholded_relu"] = [](Backward& g) {
    g.give("x", [&] { return where(g.b, g.dy(), g["x"], "greater_equal", g.op.real("alpha")); });
  };
  rules["prelu"] = [](Backward& g) {
    Shape channels(g["x"].rank(), 1);
    channels[1] = g["x"].dim(1);
    const Var alpha = g.b.reshape(g.b.cast(g["alpha"], g["x"].dtype()), channels);
    g.give("x", [&] { return leaky_gradient(g, alpha); });
  };
}

}  // namespace

void add_activation_gradients(GradientRules& rules) {
  add_piecewise_gradients(rules);
  rules.insert({{"elu", slope_gradient<elu_slope>},
                {"gelu", slope_gradient<gelu_slope>},
                {"scaled_tanh", slope_gradient<scaled_tanh_slope>},
                {"sigmoid", slope_gradient<sigmoid_slope>},
                {"silu", slope_gradient<silu_slope>},
                {"softplus", slope_gradient<softplus_slope>},
                {"softsign", slope_gradient<softsign_slope>}});
  rules["softmax"] = [](Backward& g) {
    g.give("x", [&] { return softmax_gradient(g.b, g.y(), g.dy(), g.op.integer("axis")); });
  };
}

}  // namespace milane::transforms

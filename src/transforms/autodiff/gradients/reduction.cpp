// Reductions, and the norms that are made of them. A norm's gain and bias are constants here:
// `lift_constants` has spelled out those that are trained.

#include "mil/window.h"
#include "transforms/autodiff/gradients/rule.h"

namespace milane::transforms {
namespace {

/// An op that works along some axes of its `x`.
struct Lanes {
  explicit Lanes(Backward& g) : b(g.b), x(g["x"]), kept(x.shape()) {
    for (const int axis : mil::reduction_axes(g.op)) {
      axes.push_back(axis);
      length *= static_cast<double>(kept[axis]);
      kept[axis] = 1;
    }
  }

  Var reduce(std::string_view kind, Var value) const {
    return axes.empty() ? value : b.reduce(kind, value, axes);
  }

  /// One value a lane, over the whole lane.
  Var spread(Var value) const {
    if (axes.empty()) return value;
    Shape repeats(kept.size(), 1);
    for (const std::int64_t axis : axes) repeats[axis] = x.dim(axis);
    return b.op("tile", {{"x", value}, {"reps", repeats}});
  }

  Builder& b;
  Var x;
  Shape kept;  ///< The shape of `x`, with 1 for each of `axes`.
  Shape axes;
  double length = 1;
};

/// `y` and `dy` have the shape `kept`.
template <Var (*Term)(const Lanes& lanes, Var y, Var dy)>
void reduction_gradient(Backward& g) {
  g.give("x", [&] {
    const Lanes lanes(g);
    return Term(lanes, g.b.reshape(g.y(), lanes.kept), g.b.reshape(g.dy(), lanes.kept));
  });
}

Var through_sum(const Lanes& lanes, Var, Var dy) { return lanes.spread(dy); }
Var through_mean(const Lanes& lanes, Var, Var dy) { return lanes.spread(dy * (1 / lanes.length)); }
Var through_squares(const Lanes& lanes, Var, Var dy) { return lanes.x * (dy * 2.0); }
Var through_sizes(const Lanes& lanes, Var, Var dy) { return lanes.b.unary("sign", lanes.x) * dy; }

Var through_length(const Lanes& lanes, Var y, Var dy) {
  return lanes.x * where(lanes.b, dy / y, y, "greater", 0.0);
}

Var through_log_sum(const Lanes& lanes, Var, Var dy) {
  return lanes.spread(dy / lanes.reduce("reduce_sum", lanes.x));
}

Var through_log_sum_exp(const Lanes& lanes, Var y, Var dy) {
  return lanes.b.unary("exp", lanes.x - y) * dy;
}

/// Equal extremes share the gradient.
Var through_extreme(const Lanes& lanes, Var y, Var dy) {
  const Var chosen = lanes.b.cast(lanes.b.binary("equal", lanes.x, y), dy.dtype());
  return chosen * (dy / lanes.reduce("reduce_sum", chosen));
}

/// An argument of a norm, so shaped that it broadcasts over `x`.
Var norm_weight(Backward& g, std::string_view parameter, const Shape& axes) {
  const Var x = g["x"];
  Shape shape(x.rank(), 1);
  for (const std::int64_t axis : axes) shape[axis] = x.dim(axis);
  return g.b.reshape(g.b.cast(g[parameter], x.dtype()), shape);
}

Var before_gain(Backward& g, const Shape& axes) {
  return g.op.find("gamma") != nullptr ? g.dy() * norm_weight(g, "gamma", axes) : g.dy();
}

Var inverse_root(Backward& g, Var x) {
  return g.b.op("rsqrt", {{"x", x}, {"epsilon", g.op.real("epsilon")}});
}

void standardization_gradient(Backward& g) {
  g.give("x", [&] {
    const Lanes lanes(g);
    const auto mean = [&](Var value) { return lanes.reduce("reduce_mean", value); };
    const Var dy = before_gain(g, g.op.kind == "layer_norm" ? lanes.axes : Shape{1});
    const Var centred = lanes.x - mean(lanes.x);
    const Var scale = inverse_root(g, mean(centred * centred));
    const Var unit = centred * scale;
    return (dy - mean(dy) - unit * mean(dy * unit)) * scale;
  });
}

}  // namespace

void add_reduction_gradients(GradientRules& rules) {
  rules.insert({{"reduce_l1_norm", reduction_gradient<through_sizes>},
                {"reduce_l2_norm", reduction_gradient<through_length>},
                {"reduce_log_sum", reduction_gradient<through_log_sum>},
                {"reduce_log_sum_exp", reduction_gradient<through_log_sum_exp>},
                {"reduce_max", reduction_gradient<through_extreme>},
                {"reduce_mean", reduction_gradient<through_mean>},
                {"reduce_min", reduction_gradient<through_extreme>},
                {"reduce_sum", reduction_gradient<through_sum>},
                {"reduce_sum_square", reduction_gradient<through_squares>},
                {"instance_norm", standardization_gradient},
                {"layer_norm", standardization_gradient}});
  rules["batch_norm"] = [](Backward& g) {
    g.give("x",
           [&] { return before_gain(g, {1}) * inverse_root(g, norm_weight(g, "variance", {1})); });
  };
  rules["l2_norm"] = [](Backward& g) {
    g.give("x", [&] {
      const Lanes lanes(g);
      return (g.dy() - g.y() * lanes.reduce("reduce_sum", g.dy() * g.y())) *
             inverse_root(g, lanes.reduce("reduce_sum_square", lanes.x));
    });
  };
  rules["cumsum"] = [](Backward& g) {
    g.give("x", [&] {
      return g.b.op("cumsum", {{"x", g.dy()},
                               {"axis", g.op.integer("axis")},
                               {"exclusive", g.op.flag("exclusive")},
                               {"reverse", !g.op.flag("reverse")}});
    });
  };
}

}  // namespace milane::transforms

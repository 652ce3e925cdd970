// Convolutions, pools and resizes.

#include "mil/window.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "interpreter/interpreter.h"
#include "transforms/autodiff/gradients/rule.h"

namespace milane::transforms {
namespace {

/// Windows that slide over a wide image and give a narrow one, as for `conv` and the pools. For
/// `conv_transpose` the wide one is the result.
class Sliding {
 public:
  explicit Sliding(Backward& g) : b_(g.b), window_(mil::window_of(g.op)) {
    for (mil::WindowAxis& axis : window_.axes) {
      if (g.op.kind == "conv_transpose") std::swap(axis.input, axis.output);
      strides_.push_back(axis.stride);
      dilations_.push_back(axis.dilation);
      kernel_.push_back(axis.kernel);
    }
  }

  const std::vector<mil::WindowAxis>& axes() const { return window_.axes; }
  const Shape& kernel() const { return kernel_; }

  /// All that the windows cover of the wide image, padding included.
  Var covered(Var wide, double fill = 0) const {
    int index = 2;
    for (const mil::WindowAxis& axis : axes()) {
      const std::int64_t reach = (axis.output - 1) * axis.stride + axis.extent();
      wide = reframe(b_, wide, index++, -axis.pad_before, reach, fill);
    }
    return wide;
  }

  /// For each place in the kernel, a narrow image of what lies under it.
  std::vector<Var> taps(Var wide, double fill = 0) const {
    const Var all = covered(wide, fill);
    Shape step{1, 1};
    step.insert(step.end(), strides_.begin(), strides_.end());
    std::vector<Var> images;
    Shape place(kernel_.size(), 0);
    for (bool more = true; more; more = advance(place, kernel_)) {
      Shape begin{0, 0};
      Shape end{all.dim(0), all.dim(1)};
      for (std::size_t i = 0; i < place.size(); ++i) {
        begin.push_back(place[i] * dilations_[i]);
        end.push_back(begin.back() + (axes()[i].output - 1) * strides_[i] + 1);
      }
      images.push_back(
          b_.op("slice_by_index", {{"x", all}, {"begin", begin}, {"end", end}, {"stride", step}}));
    }
    return images;
  }

  Var narrow(Var wide, Var filter) const { return convolve("conv", covered(wide), filter); }

  Var widen(Var narrow, Var filter) const {
    Var wide = convolve("conv_transpose", narrow, filter);
    int index = 2;
    for (const mil::WindowAxis& axis : axes())
      wide = reframe(b_, wide, index++, axis.pad_before, axis.input);
    return wide;
  }

  /// As patches and one product: the engine takes no batch for a `conv` with run-time weights.
  Var filter_gradient(Var wide, Var narrow, const Shape& shape) const {
    const std::int64_t batch = narrow.dim(0);
    const std::int64_t places = product(narrow.shape(), 2, narrow.rank());
    const auto by_group = [&](const std::vector<Var>& images) {
      std::vector<Var> rows;
      for (const Var image : images)
        rows.push_back(b_.reshape(image, {batch, image.dim(1), 1, places}));
      const Var moved = b_.transpose(b_.concat(rows, 2), {1, 2, 0, 3});
      const std::int64_t count = moved.dim(0) * moved.dim(1) / window_.groups;
      return b_.reshape(moved, {window_.groups, count, batch * places});
    };
    return b_.reshape(b_.matmul(by_group({narrow}), by_group(taps(wide)), false, true), shape);
  }

  /// Adds each of `images` to the wide image through its row of `filter`, in every channel alike.
  Var widen_channels(std::vector<Var> images, const Tensor& filter, const Shape& wide) const {
    for (Var& image : images) {
      Shape single = image.shape();
      single[0] *= std::exchange(single[1], 1);
      image = b_.reshape(image, single);
    }
    Shape shape{std::ssize(images), 1};
    shape.insert(shape.end(), kernel_.begin(), kernel_.end());
    const Var weight = b_.constant(filter.reshaped(shape).to(images[0].dtype()));
    return b_.reshape(widen(b_.concat(images, 1), weight), wide);
  }

 private:
  Var convolve(std::string_view kind, Var x, Var filter) const {
    return b_.op(kind, {{"x", x},
                        {"weight", b_.cast(filter, x.dtype())},
                        {"strides", strides_},
                        {"pad_type", "valid"},
                        {"dilations", dilations_},
                        {"groups", window_.groups}});
  }

  Builder& b_;
  mil::Window window_;
  Shape strides_;
  Shape dilations_;
  Shape kernel_;
};

void convolution_gradient(Backward& g) {
  const Sliding sliding(g);
  const bool widens = g.op.kind == "conv_transpose";
  const Var weight = g["weight"];
  g.give("x",
         [&] { return widens ? sliding.narrow(g.dy(), weight) : sliding.widen(g.dy(), weight); });
  g.give("weight", [&] {
    return widens ? sliding.filter_gradient(g.dy(), g["x"], weight.shape())
                  : sliding.filter_gradient(g["x"], g.dy(), weight.shape());
  });
  g.give("bias", [&] {
    Shape channels(g.y().rank(), 1);
    channels[1] = g.y().dim(1);
    return g.b.reshape(sum_to(g.b, g.dy(), channels), g["bias"].shape());
  });
}

/// One over the number of elements that each window of an `avg_pool` counts.
Tensor window_shares(const std::vector<mil::WindowAxis>& axes, bool exclude_padding) {
  Shape places;
  for (const mil::WindowAxis& axis : axes) places.push_back(axis.output);
  Tensor shares = Tensor::full(DType::fp32, places, 1);
  Shape place(places.size(), 0);
  for (float& share : shares.mutable_values<float>()) {
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t start = place[i] * axes[i].stride - axes[i].pad_before;
      const std::int64_t first = exclude_padding ? std::max<std::int64_t>(start, 0) : start;
      const std::int64_t limit = axes[i].input + (exclude_padding ? 0 : axes[i].pad_after);
      const std::int64_t count = std::min(start + axes[i].kernel, limit) - first;
      share /= static_cast<float>(std::max<std::int64_t>(count, 1));
    }
    advance(place, places);
  }
  return shares;
}

void average_gradient(Backward& g) {
  g.give("x", [&] {
    const Sliding sliding(g);
    const Tensor shares = window_shares(sliding.axes(), g.op.flag("exclude_padding_from_average"));
    return sliding.widen_channels({g.dy() * g.b.constant(shares.to(g.y().dtype()))},
                                  Tensor::full(DType::fp32, sliding.kernel(), 1), g["x"].shape());
  });
}

/// Of equal maxima in a window, the first has the gradient, as in PyTorch.
void maximum_gradient(Backward& g) {
  g.give("x", [&] {
    const Sliding sliding(g);
    const float least =
        g.y().dtype() == DType::fp16 ? -kHalfMax : std::numeric_limits<float>::lowest();
    std::vector<Var> taps = sliding.taps(g["x"], least);
    Tensor identity(DType::fp32, {std::ssize(taps), std::ssize(taps)});
    Var unclaimed = g.dy();
    for (std::size_t i = 0; i < taps.size(); ++i) {
      taps[i] = where(g.b, unclaimed, taps[i], "equal", g.y());
      unclaimed = unclaimed - taps[i];
      identity.mutable_values<float>()[i * taps.size() + i] = 1;
    }
    return sliding.widen_channels(taps, identity, g["x"].shape());
  });
}

/// A resize is linear along each axis. Its [input, output] matrix for one of the last two is what
/// it makes of images that each have a single line of ones.
Tensor resize_matrix(const mil::Op& op, bool along_width) {
  const mil::Value& x = op.input("x");
  const Shape image{x.dim(-2), x.dim(-1)};
  const std::int64_t lines = image[along_width ? 1 : 0];
  Tensor probe(DType::fp32, {lines, image[0], image[1]});
  Shape at(3, 0);
  for (float& element : probe.mutable_values<float>()) {
    element = at[0] == at[along_width ? 2 : 1] ? 1 : 0;
    advance(at, probe.shape());
  }
  Builder b;
  Operands operands{{"x", probe}};
  for (const mil::Argument& argument : op.arguments)
    if (argument.name != "x") operands.emplace_back(argument.name, *op.constant(argument.name));
  const Var resized = b.slice(b.op(op.kind, operands), along_width ? 1 : 2, 0, 1);
  const Program program = b.build({{"y", b.reshape(resized, {lines, -1})}});
  return interpreter::run(*program.module().function(), {}).at("y");
}

void resize_gradient(Backward& g) {
  g.give("x", [&] {
    for (const mil::Argument& argument : g.op.arguments) {
      if (argument.name != "x" && g.op.constant(argument.name) == nullptr)
        fail_at(g.op.location, g.op.kind + " has no gradient rule for a size known at run time");
    }
    const auto matrix = [&](bool along_width) {
      return g.b.constant(resize_matrix(g.op, along_width).to(g.y().dtype()));
    };
    const Var narrowed = g.b.matmul(g.dy(), matrix(true), false, true);
    return g.b.matmul(matrix(false), narrowed);
  });
}

}  // namespace

void add_window_gradients(GradientRules& rules) {
  rules.insert({{"conv", convolution_gradient},
                {"conv_transpose", convolution_gradient},
                {"avg_pool", average_gradient},
                {"max_pool", maximum_gradient}});
  for (const char* kind : {"resize_bilinear", "resize_nearest_neighbor", "upsample_bilinear",
                           "upsample_nearest_neighbor"}) {
    rules[kind] = resize_gradient;
  }
}

}  // namespace milane::transforms

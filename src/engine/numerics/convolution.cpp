// A convolution is one product for each phase: each set of outputs that use the same taps. A plain
// one has a single phase, a transposed one has its stride, and Winograd's has two.

#include <algorithm>
#include <array>
#include <optional>

#include "base/shape.h"
#include "engine/numerics/product.h"
#include "engine/numerics/rounding.h"
#include "engine/numerics/runs.h"
#include "engine/numerics/step.h"
#include "mil/window.h"

namespace milane::engine::numerics {
namespace {

/// Along one axis, `outputs[i]` takes `taps[j]` times the input at `origins[i] + reaches[j]`.
struct Phase {
  Shape outputs;
  Shape origins;
  Shape taps;
  Shape reaches;
};

struct AxisPlan {
  std::int64_t before = 0;  // Zeros ahead of the input.
  std::int64_t padded = 1;  // The input's length with all its zeros.
  std::int64_t length = 1;  // That of the input which the phases read, and that of their kernel.
  std::int64_t kernel = 1;
  std::vector<Phase> phases;
};

AxisPlan plan_forward(const mil::WindowAxis& axis) {
  Phase phase;
  for (std::int64_t output = 0; output < axis.output; ++output) {
    phase.outputs.push_back(output);
    phase.origins.push_back(output * axis.stride);
  }
  for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
    phase.taps.push_back(tap);
    phase.reaches.push_back(tap * axis.dilation);
  }
  const std::int64_t padded =
      std::max(axis.pad_before + axis.input, (axis.output - 1) * axis.stride + axis.extent());
  return {axis.pad_before, padded, padded, axis.kernel, {std::move(phase)}};
}

AxisPlan plan_transposed(const mil::WindowAxis& axis) {
  const std::int64_t before = (axis.extent() - 1) / axis.stride;
  const std::int64_t last = (axis.output - 1 + axis.pad_before) / axis.stride;
  const std::int64_t padded = before + std::max(axis.input, last + 1);
  AxisPlan plan{before, padded, padded, axis.kernel, {}};
  for (std::int64_t first = 0; first < std::min(axis.stride, axis.output); ++first) {
    Phase& phase = plan.phases.emplace_back();
    for (std::int64_t output = first; output < axis.output; output += axis.stride) {
      phase.outputs.push_back(output);
      phase.origins.push_back(before + (output + axis.pad_before) / axis.stride);
    }
    for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
      const std::int64_t shift = (first + axis.pad_before) % axis.stride - tap * axis.dilation;
      if (shift % axis.stride != 0) continue;
      phase.taps.push_back(tap);
      phase.reaches.push_back(shift / axis.stride);
    }
  }
  return plan;
}

/// Winograd's F(2, 3): each pair of outputs comes from four terms of the input and four of the
/// kernel, which are rounded to fp16. Each output adds three of their products.
AxisPlan plan_winograd(const mil::WindowAxis& axis) {
  const std::int64_t pairs = ceil_div(axis.output, 2);
  AxisPlan plan{axis.pad_before, 2 * pairs + 2, 4 * pairs, 6, {}};
  plan.phases = {{{}, {}, {0, 1, 2}, {0, 1, 2}}, {{}, {}, {3, 4, 5}, {1, 2, 3}}};
  for (std::int64_t output = 0; output < axis.output; ++output) {
    plan.phases[output % 2].outputs.push_back(output);
    plan.phases[output % 2].origins.push_back(output / 2 * 4);
  }
  return plan;
}

Tensor winograd_kernel(const Tensor& weight) {
  Tensor result = Tensor::uninitialized(DType::fp16, {weight.size() / 3, 6});
  const Half* g = weight.values<Half>().data();
  Half* to = result.mutable_values<Half>().data();
  for (std::int64_t row = 0; row < result.dim(0); ++row, g += 3) {
    const double ends = double{read(g[0])} + read(g[2]);
    const double sum = (ends + read(g[1])) / 2;
    const double difference = (ends - read(g[1])) / 2;
    for (const double term :
         {double{read(g[0])}, sum, difference, sum, -difference, -double{read(g[2])}}) {
      *to++ = round_once(term);
    }
  }
  return result;
}

Tensor winograd_input(const Tensor& padded) {
  const std::int64_t width = padded.dim(-1);
  Tensor result = Tensor::uninitialized(DType::fp16, {padded.size() / width, 2 * width - 4});
  // Each term is a sum or difference of the input and itself shifted, so whole rows go at once.
  const Half* d = padded.values<Half>().data();
  Half* to = result.mutable_values<Half>().data();
  std::vector<Half> apart(width - 2);
  std::vector<Half> sums(width - 2);
  std::vector<Half> rises(width - 2);
  for (std::int64_t row = 0; row < result.dim(0); ++row, d += width) {
    combine(Binary::sub, {d}, {d + 2}, apart);
    combine(Binary::add, {d + 1}, {d + 2}, sums);
    combine(Binary::sub, {d + 2}, {d + 1}, rises);
    for (std::int64_t i = 0; i < width - 2; i += 2) {
      for (const Half term : {apart[i], sums[i], rises[i], apart[i + 1]}) *to++ = term;
    }
  }
  return result;
}

bool uses_winograd(const mil::Op& op, const mil::Window& window, const Chip& chip) {
  const auto fits = [](const mil::WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return chip.generation >= 5 && op.kind == "conv" && mil::is_weight(op.input("weight")) &&
         window.groups == 1 && window.axes.size() == 2 && fits(window.axes[0]) &&
         fits(window.axes[1]);
}

class Convolution {
 public:
  Convolution(const mil::Op& op, Surroundings around, const Unit& unit)
      : window_(mil::window_of(op)),
        axes_(window_.as_3d()),
        transposed_(op.kind == "conv_transpose"),
        winograd_(uses_winograd(op, window_, unit.chip)),
        around_(std::move(around)),
        pool_(unit.pool) {
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      plans_[i] = transposed_ ? plan_transposed(axes_[i]) : plan_forward(axes_[i]);
    }
    if (winograd_) plans_[2] = plan_winograd(axes_[2]);
    // Throws if the padding makes the input too large, before any offset is worked out.
    byte_count(DType::fp16, shape_by(&AxisPlan::length));
    for (const Phase& depth : plans_[0].phases) {
      for (const Phase& height : plans_[1].phases) {
        for (const Phase& width : plans_[2].phases) {
          add_product({&depth, &height, &width}, mil::is_weight(op.input("weight")));
        }
      }
    }
  }

  Tensor operator()(const kernels::Call& call) {
    Tensor x = padded(factor_of(call, "x", around_.has_gain, pool_));
    if (winograd_) x = winograd_input(x);
    if (winograd_ && !kernel_) kernel_ = winograd_kernel(as_halves(call.tensor("weight")));
    const Tensor weight = kernel_ ? *kernel_ : as_halves(call.tensor("weight"));
    const std::optional<Tensor> bias = bias_of(call, around_);
    Tensor result = Tensor::uninitialized(DType::fp16, call.shape());
    for (Product& product : products_) {
      product.run(x, weight, bias ? bias->values<Half>().data() : nullptr,
                  result.mutable_values<Half>().data(), pool_);
    }
    return result;
  }

 private:
  Shape shape_by(std::int64_t AxisPlan::* length) const {
    return {window_.batch, window_.in_channels, plans_[0].*length, plans_[1].*length,
            plans_[2].*length};
  }

  void add_product(const std::array<const Phase*, 3>& phases, bool constant_weight) {
    const std::int64_t groups = window_.groups;
    const std::int64_t inputs = window_.in_channels / groups;
    const std::int64_t outputs = window_.out_channels / groups;
    const Shape from = strides_of(shape_by(&AxisPlan::length));
    const Shape to = strides_of(
        {window_.batch, window_.out_channels, axes_[0].output, axes_[1].output, axes_[2].output});
    const Shape kernel =
        strides_of({groups, transposed_ ? inputs : outputs, transposed_ ? outputs : inputs,
                    plans_[0].kernel, plans_[1].kernel, plans_[2].kernel});
    const Offsets none;
    Product::Side x{none.by(window_.batch, from[0]), none.by(inputs, from[1]),
                    none.by(window_.batch, to[0]), none.by(groups, inputs * from[1])};
    Product::Side weight{none.by(outputs, kernel[transposed_ ? 2 : 1]),
                         none.by(inputs, kernel[transposed_ ? 1 : 2]), none.by(outputs, to[1]),
                         none.by(groups, kernel[0]), constant_weight};
    for (std::size_t i = 0; i < phases.size(); ++i) {
      x.lines = x.lines.by(phases[i]->origins, from[2 + i]);
      x.depth = x.depth.by(phases[i]->reaches, from[2 + i]);
      x.results = x.results.by(phases[i]->outputs, to[2 + i]);
      weight.depth = weight.depth.by(phases[i]->taps, kernel[3 + i]);
    }
    const bool accumulates = x.depth.size() != 1 || inputs * kernel[2] != 1;
    products_.emplace_back(std::move(x), std::move(weight), none.by(groups, outputs * to[1]),
                           accumulates);
  }

  Tensor padded(const Tensor& x) const {
    const Shape shape = shape_by(&AxisPlan::padded);
    if (element_count(shape) == x.size()) return x.reshaped(shape);
    Tensor result(DType::fp16, shape);
    const Shape to = strides_of(shape);
    const Offsets rows =
        Offsets(plans_[0].before * to[2] + plans_[1].before * to[3] + plans_[2].before)
            .by({shape[0], shape[1], axes_[0].input, axes_[1].input}, to);
    const Half* from = x.values<Half>().data();
    Half* data = result.mutable_values<Half>().data();
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      std::copy_n(from + row * axes_[2].input, axes_[2].input, data + rows[row]);
    }
    return result;
  }

  mil::Window window_;
  std::array<mil::WindowAxis, 3> axes_;
  bool transposed_;
  bool winograd_;
  Surroundings around_;
  ThreadPool& pool_;
  std::array<AxisPlan, 3> plans_;
  std::vector<Product> products_;
  std::optional<Tensor> kernel_;  // Winograd's.
};

}  // namespace

Step convolution_step(const mil::Op& op, const Surroundings& around, const Unit& unit) {
  return Convolution(op, around, unit);
}

}  // namespace milane::engine::numerics

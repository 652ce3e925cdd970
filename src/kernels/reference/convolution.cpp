// A convolution adds, for each weight, a shifted plane of the input to a plane of the output. A
// transposed one pairs the same elements, with input and output exchanged.

#include <algorithm>
#include <array>
#include <span>

#include "base/interrupt.h"
#include "base/numbers.h"
#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"
#include "mil/window.h"

namespace milane::kernels {
namespace {

/// What one tap joins along one axis: `count` pairs of an input and an output position.
struct TapRun {
  std::int64_t count = 0;
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t input_step = 1;
  std::int64_t output_step = 1;
};

std::vector<TapRun> tap_runs(const mil::WindowAxis& axis, bool transposed) {
  // Position i of the dense side meets position i * stride + shift of the strided side.
  const std::int64_t dense = transposed ? axis.input : axis.output;
  const std::int64_t strided = transposed ? axis.output : axis.input;
  const auto first_reaching = [&](std::int64_t position) {
    return std::min(dense, ceil_div(std::max<std::int64_t>(position, 0), axis.stride));
  };
  std::vector<TapRun> runs;
  for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
    const std::int64_t shift = tap * axis.dilation - axis.pad_before;
    const std::int64_t begin = first_reaching(-shift);
    const std::int64_t count = first_reaching(strided - shift) - begin;
    const std::int64_t met = count > 0 ? begin * axis.stride + shift : 0;
    runs.push_back(transposed ? TapRun{count, begin, met, 1, axis.stride}
                              : TapRun{count, met, begin, axis.stride, 1});
  }
  return runs;
}

/// Applies one channel's filter to one channel of the input.
class PlaneFilter {
 public:
  PlaneFilter(const mil::Window& window, bool transposed) : axes_(window.as_3d()) {
    for (std::size_t i = 0; i < axes_.size(); ++i) runs_[i] = tap_runs(axes_[i], transposed);
  }

  std::int64_t taps() const { return axes_[0].kernel * axes_[1].kernel * axes_[2].kernel; }
  std::int64_t inputs() const { return axes_[0].input * axes_[1].input * axes_[2].input; }
  std::int64_t outputs() const { return axes_[0].output * axes_[1].output * axes_[2].output; }

  void add(const float* filter, const float* input, double* sums) const {
    for (const TapRun& depth : runs_[0]) {
      for (const TapRun& height : runs_[1]) {
        for (const TapRun& width : runs_[2]) add_tap(*filter++, depth, height, width, input, sums);
      }
    }
  }

 private:
  void add_tap(double weight, const TapRun& depth, const TapRun& height, const TapRun& width,
               const float* input, double* sums) const {
    for (std::int64_t d = 0; d < depth.count; ++d) {
      const std::int64_t in_slice = (depth.input + d * depth.input_step) * axes_[1].input;
      const std::int64_t out_slice = (depth.output + d * depth.output_step) * axes_[1].output;
      for (std::int64_t h = 0; h < height.count; ++h) {
        const std::int64_t in_row = in_slice + height.input + h * height.input_step;
        const std::int64_t out_row = out_slice + height.output + h * height.output_step;
        const float* in = input + in_row * axes_[2].input + width.input;
        double* out = sums + out_row * axes_[2].output + width.output;
        for (std::int64_t w = 0; w < width.count; ++w)
          out[w * width.output_step] += weight * in[w * width.input_step];
      }
    }
  }

  std::array<mil::WindowAxis, 3> axes_;
  std::array<std::vector<TapRun>, 3> runs_;
};

/// `weight` is [out, in / groups, taps...], or [in, out / groups, taps...] if transposed.
Results convolve(const Call& call, const Tensor& weight) {
  Tensor result = Tensor::uninitialized(DType::fp32, call.shape());
  if (result.size() == 0) return {result};
  const bool transposed = call.op.kind == "conv_transpose";
  const mil::Window window = mil::window_of(call.op);
  const PlaneFilter filter(window, transposed);
  const std::int64_t group_inputs = window.in_channels / window.groups;
  const std::int64_t group_outputs = window.out_channels / window.groups;
  const Tensor x = call.floats("x");
  const std::vector<float> bias = floats_or(call, "bias", window.out_channels, 0);

  const float* in = x.values<float>().data();
  const float* filters = weight.values<float>().data();
  float* out = result.mutable_values<float>().data();
  std::vector<double> sums;
  for (std::int64_t n = 0; n < window.batch; ++n) {
    for (std::int64_t o = 0; o < window.out_channels; ++o) {
      poll_interrupt();
      sums.assign(filter.outputs(), bias[o]);
      for (std::int64_t i = 0; i < group_inputs; ++i) {
        const std::int64_t channel = o / group_outputs * group_inputs + i;
        const std::int64_t pair =
            transposed ? channel * group_outputs + o % group_outputs : o * group_inputs + i;
        filter.add(filters + pair * filter.taps(),
                   in + (n * window.in_channels + channel) * filter.inputs(), sums.data());
      }
      out = std::ranges::copy(sums, out).out;
    }
  }
  return {result};
}

Results convolution_kernel(const Call& call) { return convolve(call, call.floats("weight")); }

Results quantized_convolution_kernel(const Call& call) {
  // Each is a single value, or one for each output channel.
  const std::vector<float> scale = call.tensor("quant_scale").to_vector<float>();
  const std::vector<float> offset = call.tensor("quant_bias").to_vector<float>();
  Tensor weight = call.floats("weight");
  const std::span<float> values = weight.mutable_values<float>();
  const std::size_t per_channel = values.size() / weight.dim(0);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t channel = i / per_channel;
    values[i] = values[i] * scale[channel % scale.size()] + offset[channel % offset.size()];
  }
  return convolve(call, weight);
}

}  // namespace

void add_convolutions(KernelTable& table) {
  table.add("conv", convolution_kernel);
  table.add("conv_transpose", convolution_kernel);
  table.add("conv_quantized", quantized_convolution_kernel);
}

}  // namespace milane::kernels

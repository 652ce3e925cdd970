#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "engine/lowering/rewrites/forms.h"
#include "engine/lowering/rewrites/rewrites.h"
#include "mil/window.h"

namespace milane::engine {
namespace {

using mil::WindowAxis;

// The tallest kernel that every chip takes.
constexpr std::int64_t kTallestKernel = 29;

struct Convolution {
  Var x;
  Var weight;
  Var bias;
  WindowAxis height;
  WindowAxis width;
  std::int64_t groups = 1;

  Var emit(std::string_view kind = "conv") const {
    return builder_of(x).op(
        kind, {{"x", x},
               {"weight", weight},
               {"bias", bias},
               {"strides", {height.stride, width.stride}},
               {"pad_type", "custom"},
               {"pad", {height.pad_before, height.pad_after, width.pad_before, width.pad_after}},
               {"dilations", {height.dilation, width.dilation}},
               {"groups", groups}});
  }

  Convolution turned() const {
    return {swap_axes(x, 2, 3), swap_axes(weight, 2, 3), bias, width, height, groups};
  }
};

bool has_phases(const WindowAxis& axis) { return axis.stride > 1 && axis.dilation == 1; }

// [N, C, H, W] as [N, C * phases, H, steps], after zeros before it, and cut or padded to fit.
Var by_phase(Var v, std::int64_t before, std::int64_t steps, std::int64_t phases) {
  const std::int64_t length = steps * phases;
  const std::int64_t after = std::max<std::int64_t>(length - before - v.dim(3), 0);
  v = take(padded(v, 3, {before, after}), 3, 0, length);
  const Shape shape = v.shape();
  if (shape[2] == 1) {
    v = swap_axes(reshaped(v, {shape[0], shape[1], steps, phases}), 2, 3);
  } else {
    v = swap_axes(swap_axes(reshaped(v, {shape[0], shape[1], shape[2], steps, phases}), 3, 4), 2,
                  3);
  }
  return reshaped(v, {shape[0], shape[1] * phases, shape[2], steps});
}

// With a stride of s, each of the s phases of the width becomes a channel, and the kernel gets
// s times narrower. This is the usual case: a framed transform, or a patch embedding.
Var convolve_phases(Convolution conv) {
  const WindowAxis old = conv.width;
  const std::int64_t taps = ceil_div(old.kernel, old.stride);
  conv.x = by_phase(conv.x, old.pad_before, old.output + taps - 1, old.stride);
  conv.weight = by_phase(conv.weight, 0, taps, old.stride);
  conv.width = {};
  return conv.emit();
}

// The same for `conv_transpose`, in which the phases are channels of the output, and are woven
// together afterwards: a vocoder's upsampling, or an inverse framed transform.
Var weave_phases(Convolution conv) {
  const WindowAxis old = conv.width;
  const Var bias = std::exchange(conv.bias, Var());
  conv.weight = by_phase(conv.weight, 0, ceil_div(old.kernel, old.stride), old.stride);
  conv.width = {};
  Var y;
  if (conv.height.kernel > kTallestKernel && has_phases(conv.height)) {
    y = swap_axes(weave_phases(conv.turned()), 2, 3);
  } else {
    const std::int64_t beyond = std::max<std::int64_t>(-conv.height.pad_after, 0);
    conv.height.pad_after += beyond;
    y = padded(conv.emit("conv_transpose"), 2, {0, beyond});
  }
  const Shape shape = y.shape();
  const std::int64_t channels = shape[1] / old.stride;
  y = reshaped(y, {shape[0] * channels, old.stride, shape[2], shape[3]});
  y = builder_of(y).transpose(y, {0, 2, 3, 1});
  y = reshaped(y, {shape[0], channels, shape[2], shape[3] * old.stride});
  const std::int64_t missing = std::max<std::int64_t>(old.pad_before + old.output - y.dim(3), 0);
  y = take(padded(y, 3, {0, missing}), 3, old.pad_before, old.output);
  return bias ? y + reshaped(bias, {1, channels, 1, 1}) : y;
}

// A sum of convolutions, each with at most `most` rows of the kernel.
Var convolve_bands(const Convolution& whole, std::int64_t most) {
  const WindowAxis& rows = whole.height;
  if (rows.kernel <= most) return whole.emit();
  const Var x = padded(whole.x, 2, {rows.pad_before, rows.pad_after});
  Var sum;
  for (std::int64_t first = 0; first < rows.kernel; first += most) {
    Convolution band = whole;
    band.height.kernel = std::min(most, rows.kernel - first);
    band.height.pad_before = band.height.pad_after = 0;
    band.x =
        take(x, 2, first * rows.dilation, (rows.output - 1) * rows.stride + band.height.extent());
    band.weight = take(whole.weight, 2, first, band.height.kernel);
    band.bias = sum ? Var() : whole.bias;
    sum = sum ? sum + band.emit() : band.emit();
  }
  return sum;
}

}  // namespace

Replacement narrow_kernel(const Site& at) {
  const mil::Window window = mil::window_of(at.op);
  if (window.axes.size() != 2) return {};
  const Convolution conv{at["x"],        at["weight"],   at["bias"],
                         window.axes[0], window.axes[1], window.groups};
  if (at.op.kind == "conv_transpose") {
    const bool fits = conv.height.kernel <= at.chip.max_kernel_width &&
                      conv.width.kernel <= kTallestKernel && conv.height.pad_after >= 0 &&
                      conv.width.pad_after >= 0;
    if (fits) return swap_axes(conv.turned().emit(at.op.kind), 2, 3);
    return has_phases(conv.width) ? weave_phases(conv) : Var();
  }
  if (has_phases(conv.width)) return convolve_phases(conv);
  // If the kernel is tall too, its bands are narrow enough to be turned back in the next round.
  const bool is_tall = conv.height.kernel > at.chip.max_kernel_width;
  const std::int64_t most = is_tall ? at.chip.max_kernel_width : kTallestKernel;
  if (conv.width.kernel > most * kMostParts) return {};
  return swap_axes(convolve_bands(conv.turned(), most), 2, 3);
}

// Depth joins the batch, and each plane of the kernel is one 2-D convolution.
Replacement convolve_by_planes(const Site& at) {
  const mil::Window window = mil::window_of(at.op);
  const WindowAxis& depth = window.axes[0];
  if (at.op.kind != "conv" || depth.kernel > kMostParts) return {};
  const Var x = swap_axes(padded(at["x"], 2, {depth.pad_before, depth.pad_after}), 1, 2);
  Shape kernel = at["weight"].shape();
  kernel.erase(kernel.begin() + 2);
  Var sum;
  for (std::int64_t tap = 0; tap < depth.kernel; ++tap) {
    const Var planes = take_every(x, 1, {tap * depth.dilation, depth.stride, depth.output});
    const Convolution conv{
        reshaped(planes, {window.batch * depth.output, x.dim(2), x.dim(3), x.dim(4)}),
        reshaped(take(at["weight"], 2, tap, 1), kernel),
        sum ? Var() : at["bias"],
        window.axes[1],
        window.axes[2],
        window.groups};
    sum = sum ? sum + conv.emit() : conv.emit();
  }
  Shape shape = at.shape();
  std::swap(shape[1], shape[2]);
  return swap_axes(reshaped(sum, shape), 1, 2);
}

Replacement convolve_each_sample(const Site& at) {
  if (at.shape()[0] > kMostParts) return {};
  std::vector<Var> samples;
  for (std::int64_t i = 0; i < at.shape()[0]; ++i) {
    samples.push_back(at.with({{"x", take(at["x"], 0, i, 1)}}));
  }
  return at.b.concat(samples, 0);
}

}  // namespace milane::engine

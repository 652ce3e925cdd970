#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/shape.h"
#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"
#include "mil/window.h"

namespace milane::kernels {
namespace {

/// What one window covers of one axis.
struct PoolSpan {
  PoolSpan(const mil::WindowAxis& axis, std::int64_t position) {
    const std::int64_t start = position * axis.stride - axis.pad_before;
    begin = std::max<std::int64_t>(start, 0);
    end = std::min(start + axis.kernel, axis.input);
    padded = static_cast<double>(std::min(axis.kernel, axis.input + axis.pad_after - start));
  }

  std::int64_t begin;
  std::int64_t end;
  double padded;  ///< Its length with the padding, but not what `ceil_mode` adds beyond.
};

/// `reduce` gets the inputs under each window, and their number with the padding.
Results pool_windows(const Call& call, FunctionRef<double(Lane inputs, double padded)> reduce) {
  const mil::Window window = mil::window_of(call.op);
  const std::array<mil::WindowAxis, 3> axes = window.as_3d();
  const Tensor x = call.floats("x");
  const float* in = x.values<float>().data();
  Tensor result = Tensor::uninitialized(DType::fp32, call.shape());

  const Shape positions = {window.batch * window.in_channels, axes[0].output, axes[1].output,
                           axes[2].output};
  Shape at(positions.size(), 0);
  std::vector<double> inputs;
  for (float& out : result.mutable_values<float>()) {
    const PoolSpan depth(axes[0], at[1]);
    const PoolSpan height(axes[1], at[2]);
    const PoolSpan width(axes[2], at[3]);
    inputs.clear();
    for (std::int64_t d = depth.begin; d < depth.end; ++d) {
      for (std::int64_t h = height.begin; h < height.end; ++h) {
        const float* row = in + ((at[0] * axes[0].input + d) * axes[1].input + h) * axes[2].input;
        for (std::int64_t w = width.begin; w < width.end; ++w) inputs.push_back(row[w]);
      }
    }
    out = static_cast<float>(reduce(inputs, depth.padded * height.padded * width.padded));
    advance(at, positions);
  }
  return {result};
}

}  // namespace

void add_pools(KernelTable& table) {
  table.add("avg_pool", [](const Call& call) {
    const bool exclude_padding = call.op.flag("exclude_padding_from_average");
    return pool_windows(call, [=](Lane inputs, double padded) {
      if (inputs.empty()) return 0.0;
      return std::accumulate(inputs.begin(), inputs.end(), 0.0) /
             (exclude_padding ? static_cast<double>(inputs.size()) : padded);
    });
  });
  table.add("l2_pool", [](const Call& call) {
    return pool_windows(call, [](Lane inputs, double) {
      return std::sqrt(dot_product(inputs.data(), inputs.data(), std::ssize(inputs)));
    });
  });
  table.add("max_pool", [](const Call& call) {
    return pool_windows(call, [](Lane inputs, double) { return lane_maximum(inputs); });
  });
}

}  // namespace milane::kernels

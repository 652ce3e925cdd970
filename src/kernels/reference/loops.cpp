#include "kernels/reference/loops.h"

#include <algorithm>
#include <limits>

#include "base/shape.h"
#include "mil/window.h"

namespace milane::kernels {
namespace {

/// The flat offsets of all indices that are 0 outside `axes`, in row-major order.
Shape offsets_along(const Shape& shape, const std::vector<int>& axes) {
  const Shape strides = strides_of(shape);
  Shape offsets = {0};
  for (const int axis : axes) {
    Shape finer;
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

/// Element `i` of lane `n` lies at `starts[n] + offsets[i]`. For an `x` that is not empty.
struct LaneLayout {
  explicit LaneLayout(const Call& call) {
    const Shape& shape = call.tensor("x").shape();
    const std::vector<int> along = mil::reduction_axes(call.op);
    std::vector<int> across;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (!std::ranges::binary_search(along, axis)) across.push_back(axis);
    }
    starts = offsets_along(shape, across);
    offsets = offsets_along(shape, along);
  }

  Shape starts;
  Shape offsets;
};

template <typename T>
void reduce_each_lane(const Call& call, FunctionRef<double(Lane)> reduce, double* out) {
  const Tensor x = call.tensor("x").to(dtype_of<T>());
  const std::span<const T> in = x.values<T>();
  const LaneLayout layout(call);
  std::vector<double> lane(layout.offsets.size());
  for (const std::int64_t start : layout.starts) {
    for (std::size_t i = 0; i < lane.size(); ++i) lane[i] = in[start + layout.offsets[i]];
    *out++ = reduce(lane);
  }
}

}  // namespace

void for_each_broadcast_row(const Shape& result, const std::vector<Shape>& operands,
                            FunctionRef<void(const BroadcastRow&)> visit) {
  if (element_count(result) == 0) return;
  std::vector<Shape> strides;
  for (const Shape& operand : operands) strides.push_back(broadcast_strides(operand, result));

  // Rows run along the last axis that is longer than 1.
  Shape outer = result;
  BroadcastRow row;
  while (!outer.empty() && row.length == 1) {
    row.length = outer.back();
    outer.pop_back();
    for (std::size_t i = 0; i < strides.size(); ++i) row.step[i] = strides[i][outer.size()];
  }
  Shape index(outer.size(), 0);
  do {
    for (std::size_t i = 0; i < strides.size(); ++i)
      row.first[i] =
          std::inner_product(index.begin(), index.end(), strides[i].begin(), std::int64_t{0});
    visit(row);
    row.start += row.length;
  } while (advance(index, outer));
}

Results reduce_lanes(const Call& call, FunctionRef<double(Lane)> reduce) {
  Tensor result(DType::fp64, call.shape());
  const std::span<double> out = result.mutable_values<double>();
  if (call.tensor("x").size() == 0) {
    for (double& value : out) value = reduce({});
  } else if (call.tensor("x").dtype() == DType::int32) {
    reduce_each_lane<std::int32_t>(call, reduce, out.data());
  } else {
    reduce_each_lane<float>(call, reduce, out.data());
  }
  return {result};
}

Results map_lanes(const Call& call, FunctionRef<void(Lane, std::int64_t)> transform) {
  const Tensor x = call.floats("x");
  if (x.size() == 0) return {x};
  Tensor result = Tensor::uninitialized(DType::fp32, x.shape());
  const std::span<const float> in = x.values<float>();
  const std::span<float> out = result.mutable_values<float>();
  const LaneLayout layout(call);
  std::vector<double> lane(layout.offsets.size());
  for (std::int64_t number = 0; number < std::ssize(layout.starts); ++number) {
    const std::int64_t start = layout.starts[number];
    for (std::size_t i = 0; i < lane.size(); ++i) lane[i] = in[start + layout.offsets[i]];
    transform(lane, number);
    for (std::size_t i = 0; i < lane.size(); ++i)
      out[start + layout.offsets[i]] = static_cast<float>(lane[i]);
  }
  return {result};
}

std::vector<float> floats_or(const Call& call, std::string_view parameter, std::int64_t count,
                             float otherwise) {
  return call.has(parameter) ? call.tensor(parameter).to_vector<float>()
                             : std::vector<float>(count, otherwise);
}

double lane_maximum(Lane lane) {
  return std::accumulate(lane.begin(), lane.end(), -std::numeric_limits<double>::infinity(),
                         larger<double>);
}

void softmax_in_place(Lane lane) {
  const double maximum = lane_maximum(lane);
  double sum = 0;
  for (double& value : lane) {
    value = std::exp(value - maximum);
    sum += value;
  }
  for (double& value : lane) value /= sum;
}

}  // namespace milane::kernels

#pragma once

// The loops that the arithmetic kernels share.

#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "kernels/reference.h"

namespace milane::kernels {

/// `function` of each element of `x`, read as a `T`.
template <typename T = float, typename Function>
Results map_elements(const Call& call, Function function) {
  const Tensor x = call.tensor("x").to(dtype_of<T>());
  Tensor result = Tensor::uninitialized(dtype_of<T>(), x.shape());
  T* out = result.mutable_values<T>().data();
  for (const T value : x.values<T>()) *out++ = function(value);
  return {result};
}

/// A flat index into each of up to three operands.
using Positions = std::array<std::int64_t, 3>;

/// `length` neighbouring elements of a result, and where their operands lie.
struct BroadcastRow {
  std::int64_t start = 0;
  std::int64_t length = 1;
  Positions first{};
  Positions step{};
};

void for_each_broadcast_row(const Shape& result, const std::vector<Shape>& operands,
                            FunctionRef<void(const BroadcastRow&)> visit);

/// Calls `visit(index, positions)` for each element of `result`, to which `operands` broadcast.
template <typename Visit>
void for_each_broadcast(const Shape& result, const std::vector<Shape>& operands, Visit visit) {
  for_each_broadcast_row(result, operands, [&](const BroadcastRow& row) {
    for (std::int64_t i = 0; i < row.length; ++i) {
      visit(row.start + i, Positions{row.first[0] + i * row.step[0], row.first[1] + i * row.step[1],
                                     row.first[2] + i * row.step[2]});
    }
  });
}

/// The elements of a tensor that differ only along certain axes, in row-major order.
using Lane = std::span<double>;

/// For each lane of `x` along `mil::reduction_axes`, one number; as fp64.
Results reduce_lanes(const Call& call, FunctionRef<double(Lane)> reduce);

/// `x` as fp32, after `transform` has changed each such lane in place. Lanes are numbered in
/// row-major order.
Results map_lanes(const Call& call, FunctionRef<void(Lane lane, std::int64_t number)> transform);

/// An optional argument's values, or `count` times `otherwise`.
std::vector<float> floats_or(const Call& call, std::string_view parameter, std::int64_t count,
                             float otherwise);

template <typename A, typename B>
double dot_product(const A* a, const B* b, std::int64_t length) {
  return std::transform_reduce(a, a + length, b, 0.0, std::plus<>(),
                               [](double x, double y) { return x * y; });
}

// Unlike std::max and std::fmax, these give NaN if either argument is NaN.
template <typename T>
T larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}
template <typename T>
T smaller(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

/// `value` within the bounds; `high` wins where they cross.
template <typename T>
T clipped(T value, T low, T high) {
  return smaller(larger(value, low), high);
}

template <typename T>
T logistic(T x) {
  return 1 / (1 + std::exp(-x));
}

/// Minus infinity for an empty lane.
double lane_maximum(Lane lane);
void softmax_in_place(Lane lane);

}  // namespace milane::kernels

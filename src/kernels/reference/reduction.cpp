#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"

namespace milane::kernels {
namespace {

double lane_sum(Lane lane) { return std::accumulate(lane.begin(), lane.end(), 0.0); }
double lane_mean(Lane lane) { return lane_sum(lane) / static_cast<double>(lane.size()); }
double lane_log_sum(Lane lane) { return std::log(lane_sum(lane)); }
double lane_sum_square(Lane lane) {
  return dot_product(lane.data(), lane.data(), std::ssize(lane));
}
double lane_l2_norm(Lane lane) { return std::sqrt(lane_sum_square(lane)); }

double lane_l1_norm(Lane lane) {
  for (double& value : lane) value = std::abs(value);
  return lane_sum(lane);
}

double lane_product(Lane lane) {
  return std::accumulate(lane.begin(), lane.end(), 1.0, std::multiplies<>());
}

double lane_minimum(Lane lane) {
  return std::accumulate(lane.begin(), lane.end(), std::numeric_limits<double>::infinity(),
                         smaller<double>);
}

double lane_log_sum_exp(Lane lane) {
  const double maximum = lane_maximum(lane);
  if (std::isinf(maximum)) return maximum;
  for (double& value : lane) value = std::exp(value - maximum);
  return maximum + lane_log_sum(lane);
}

/// The first index of the extreme, or of a NaN.
template <double (*extreme)(Lane)>
double lane_position(Lane lane) {
  const double wanted = extreme(lane);
  std::size_t index = 0;
  while (lane[index] != wanted && !std::isnan(lane[index])) ++index;
  return static_cast<double>(index);
}

template <double (*reduce)(Lane)>
Results reduction_kernel(const Call& call) {
  return reduce_lanes(call, [](Lane lane) { return reduce(lane); });
}

}  // namespace

void add_reductions(KernelTable& table) {
  table.add("reduce_argmax", reduction_kernel<lane_position<lane_maximum>>);
  table.add("reduce_argmin", reduction_kernel<lane_position<lane_minimum>>);
  table.add("reduce_l1_norm", reduction_kernel<lane_l1_norm>);
  table.add("reduce_l2_norm", reduction_kernel<lane_l2_norm>);
  table.add("reduce_log_sum", reduction_kernel<lane_log_sum>);
  table.add("reduce_log_sum_exp", reduction_kernel<lane_log_sum_exp>);
  table.add("reduce_max", reduction_kernel<lane_maximum>);
  table.add("reduce_mean", reduction_kernel<lane_mean>);
  table.add("reduce_min", reduction_kernel<lane_minimum>);
  table.add("reduce_prod", reduction_kernel<lane_product>);
  table.add("reduce_sum", reduction_kernel<lane_sum>);
  table.add("reduce_sum_square", reduction_kernel<lane_sum_square>);
}

}  // namespace milane::kernels

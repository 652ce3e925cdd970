#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/shape.h"
#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"
#include "mil/window.h"

namespace milane::kernels {
namespace {

/// To mean 0 and variance 1.
void standardize(Lane lane, double epsilon) {
  const auto count = static_cast<double>(lane.size());
  const double mean = std::accumulate(lane.begin(), lane.end(), 0.0) / count;
  for (double& value : lane) value -= mean;
  const double variance = dot_product(lane.data(), lane.data(), std::ssize(lane)) / count;
  const double deviation = std::sqrt(variance + epsilon);
  for (double& value : lane) value /= deviation;
}

Results layer_norm_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  if (x.size() == 0) return {x};
  std::int64_t length = 1;
  for (const int axis : mil::reduction_axes(call.op)) length *= x.dim(axis);
  const std::vector<float> gamma = floats_or(call, "gamma", length, 1);
  const std::vector<float> beta = floats_or(call, "beta", length, 0);
  const double epsilon = call.op.real("epsilon");
  return map_lanes(call, [&](Lane lane, std::int64_t) {
    standardize(lane, epsilon);
    for (std::int64_t i = 0; i < length; ++i) lane[i] = lane[i] * gamma[i] + beta[i];
  });
}

Results instance_norm_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  if (x.size() == 0) return {x};
  const std::int64_t channels = x.dim(1);
  const std::vector<float> gamma = floats_or(call, "gamma", channels, 1);
  const std::vector<float> beta = floats_or(call, "beta", channels, 0);
  const double epsilon = call.op.real("epsilon");
  return map_lanes(call, [&](Lane lane, std::int64_t number) {
    standardize(lane, epsilon);
    for (double& value : lane) value = value * gamma[number % channels] + beta[number % channels];
  });
}

Results l2_norm_kernel(const Call& call) {
  const double epsilon = call.op.real("epsilon");
  return map_lanes(call, [&](Lane lane, std::int64_t) {
    const double norm =
        std::sqrt(dot_product(lane.data(), lane.data(), std::ssize(lane)) + epsilon);
    for (double& value : lane) value /= norm;
  });
}

Results batch_norm_kernel(const Call& call) {
  const Tensor x = call.floats("x");  // [batch, channels, plane...]
  const std::int64_t channels = x.dim(1);
  const std::int64_t plane = product(x.shape(), 2, x.rank());
  const std::vector<float> mean = call.tensor("mean").to_vector<float>();
  const std::vector<float> variance = call.tensor("variance").to_vector<float>();
  const std::vector<float> gamma = floats_or(call, "gamma", channels, 1);
  const std::vector<float> beta = floats_or(call, "beta", channels, 0);
  const double epsilon = call.op.real("epsilon");

  Tensor result = Tensor::uninitialized(DType::fp32, x.shape());
  const float* in = x.values<float>().data();
  float* out = result.mutable_values<float>().data();
  for (std::int64_t start = 0; start < x.size(); start += plane) {
    const std::int64_t c = start / plane % channels;
    const double scale = gamma[c] / std::sqrt(variance[c] + epsilon);
    for (std::int64_t i = start; i < start + plane; ++i)
      out[i] = static_cast<float>((double{in[i]} - mean[c]) * scale + beta[c]);
  }
  return {result};
}

Results local_response_norm_kernel(const Call& call) {
  const Tensor x = call.floats("x");  // [batch, channels, plane...]
  const std::int64_t channels = x.dim(1);
  const std::int64_t plane = product(x.shape(), 2, x.rank());
  const std::int64_t size = call.op.integer("size");
  const double scale = call.op.real("alpha") / static_cast<double>(size);
  const double beta = call.op.real("beta");
  const double k = call.op.real("k");

  Tensor result = Tensor::uninitialized(DType::fp32, x.shape());
  const float* in = x.values<float>().data();
  float* out = result.mutable_values<float>().data();
  for (std::int64_t i = 0; i < x.size(); ++i) {
    // An even window has its extra channel below, as in PyTorch.
    const std::int64_t c = i / plane % channels;
    const std::int64_t first = std::max(-c, -(size / 2));
    const std::int64_t last = std::min(channels - 1 - c, (size - 1) / 2);
    double squares = 0;
    for (std::int64_t d = first; d <= last; ++d) squares += std::pow(in[i + d * plane], 2);
    out[i] = static_cast<float>(in[i] / std::pow(k + scale * squares, beta));
  }
  return {result};
}

}  // namespace

void add_normalizations(KernelTable& table) {
  table.add("batch_norm", batch_norm_kernel);
  table.add("instance_norm", instance_norm_kernel);
  table.add("l2_norm", l2_norm_kernel);
  table.add("layer_norm", layer_norm_kernel);
  table.add("local_response_norm", local_response_norm_kernel);
}

}  // namespace milane::kernels

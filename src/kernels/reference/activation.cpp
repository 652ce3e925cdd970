#include <cmath>
#include <numbers>
#include <string>

#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"

namespace milane::kernels {
namespace {

/// log(1 + exp(x)), in a form that cannot overflow.
float stable_softplus(float x) { return larger(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

Results gelu_kernel(const Call& call) {
  const std::string& mode = call.op.text("mode");
  if (mode == "SIGMOID_APPROXIMATION")
    return map_elements(call, [](float x) { return x * logistic(1.702F * x); });
  if (mode == "TANH_APPROXIMATION") {
    // (1 + tanh(u)) / 2 is logistic(2u), which keeps its digits far below zero.
    const float scale = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
    return map_elements(call,
                        [=](float x) { return x * logistic(scale * (x + 0.044715F * x * x * x)); });
  }
  return map_elements(
      call, [](float x) { return 0.5F * x * std::erfc(-x / std::numbers::sqrt2_v<float>); });
}

/// `function(x, alpha, beta)`, where the coefficients are single values or one a channel.
template <typename Function>
Results map_with_coefficients(const Call& call, Function function) {
  const Tensor x = call.floats("x");
  const std::vector<float> alpha = call.tensor("alpha").to_vector<float>();
  const std::vector<float> beta = floats_or(call, "beta", std::ssize(alpha), 0);
  Shape coefficients(x.rank(), 1);
  if (alpha.size() != 1) coefficients[1] = std::ssize(alpha);

  Tensor result = Tensor::uninitialized(DType::fp32, x.shape());
  const float* in = x.values<float>().data();
  float* out = result.mutable_values<float>().data();
  for_each_broadcast(x.shape(), {coefficients}, [&](std::int64_t i, Positions at) {
    out[i] = function(in[i], alpha[at[0]], beta[at[0]]);
  });
  return {result};
}

Results leaky_relu_kernel(const Call& call) {
  return map_with_coefficients(call,
                               [](float x, float alpha, float) { return x < 0 ? alpha * x : x; });
}

void add_parametric_activations(KernelTable& table) {
  table.add("leaky_relu", leaky_relu_kernel);
  table.add("prelu", leaky_relu_kernel);
  table.add("clamped_relu", [](const Call& call) {
    return map_with_coefficients(call, [](float x, float alpha, float beta) {
      return smaller(x < 0 ? alpha * x : x, beta);
    });
  });
  table.add("elu", [](const Call& call) {
    return map_with_coefficients(
        call, [](float x, float alpha, float) { return x < 0 ? alpha * std::expm1(x) : x; });
  });
  table.add("linear_activation", [](const Call& call) {
    return map_with_coefficients(call,
                                 [](float x, float alpha, float beta) { return alpha * x + beta; });
  });
  table.add("scaled_tanh", [](const Call& call) {
    return map_with_coefficients(
        call, [](float x, float alpha, float beta) { return alpha * std::tanh(beta * x); });
  });
  table.add("sigmoid_hard", [](const Call& call) {
    return map_with_coefficients(call, [](float x, float alpha, float beta) {
      return clipped(alpha * x + beta, 0.0F, 1.0F);
    });
  });
  table.add("softplus_parametric", [](const Call& call) {
    return map_with_coefficients(
        call, [](float x, float alpha, float beta) { return alpha * stable_softplus(beta * x); });
  });
  table.add("thresholded_relu", [](const Call& call) {
    return map_with_coefficients(call,
                                 [](float x, float alpha, float) { return x < alpha ? 0 : x; });
  });
}

}  // namespace

void add_activations(KernelTable& table) {
  add_parametric_activations(table);
  table.add("gelu", gelu_kernel);
  table.add("relu", [](const Call& call) {
    return map_elements(call, [](float x) { return larger(x, 0.0F); });
  });
  table.add("relu6", [](const Call& call) {
    return map_elements(call, [](float x) { return clipped(x, 0.0F, 6.0F); });
  });
  table.add("sigmoid", [](const Call& call) { return map_elements(call, logistic<float>); });
  table.add("silu", [](const Call& call) {
    return map_elements(call, [](float x) { return x * logistic(x); });
  });
  table.add("softplus", [](const Call& call) { return map_elements(call, stable_softplus); });
  table.add("softsign", [](const Call& call) {
    return map_elements(call, [](float x) { return x / (1 + std::abs(x)); });
  });
  table.add("softmax", [](const Call& call) {
    return map_lanes(call, [](Lane lane, std::int64_t) { softmax_in_place(lane); });
  });
}

}  // namespace milane::kernels

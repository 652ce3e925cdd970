#include "base/random.h"

#include <cmath>
#include <numbers>

namespace milane {

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

Tensor Random::uniform(DType dtype, Shape shape, double low, double high) {
  Tensor tensor = Tensor::uninitialized(DType::fp32, std::move(shape));
  for (float& x : tensor.mutable_values<float>()) {
    x = static_cast<float>(low + (high - low) * uniform());
  }
  return tensor.to(dtype);
}

Tensor Random::normal(DType dtype, Shape shape, double deviation) {
  Tensor tensor = Tensor::uninitialized(DType::fp32, std::move(shape));
  for (float& x : tensor.mutable_values<float>()) x = static_cast<float>(deviation * normal());
  return tensor.to(dtype);
}

}  // namespace milane

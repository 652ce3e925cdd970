#include "nn/models/weights.h"

#include <algorithm>

#include "mil/ir.h"

namespace milane::nn {

Var Weights::project(Builder& b, Var x, const Parameter& matrix) {
  const Var weight = get(b, matrix, x.dtype());
  if (matrix.role == Parameter::Role::transposed) return b.matmul(x, weight);
  // `linear` takes only constants.
  return mil::is_weight(weight.value()) ? b.linear(x, weight) : b.matmul(x, weight, false, true);
}

Var InputWeights::get(Builder& b, const Parameter& parameter, DType dtype) {
  declared_.push_back(parameter);
  return b.input(port_name(parameter), dtype, parameter.shape);
}

std::string InputWeights::port_name(const Parameter& parameter) {
  std::string name = parameter.name;
  std::replace(name.begin(), name.end(), '.', '_');
  return name;
}

}  // namespace milane::nn

#include "train/network/variables.h"

#include <algorithm>
#include <memory>

#include "base/file.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "kernels/simd/machine.h"
#include "nn/models/adapter.h"

namespace milane::training {
namespace {

/// Each parameter has numbers of its own, so neither the order nor the threads matter.
NamedTensors seeded_values(const std::vector<nn::Parameter>& parameters, std::int64_t seed,
                           ThreadPool& pool) {
  std::vector<Tensor> values(parameters.size());
  pool.run(std::ssize(parameters), [&](std::int64_t i, int) {
    Random random(Hasher().add(seed).add(parameters[i].name).value());
    values[i] = nn::initial_value(parameters[i], random);
  });
  NamedTensors named;
  for (std::size_t i = 0; i < values.size(); ++i) named[parameters[i].name] = values[i];
  return named;
}

/// On huge pages where there are any: a product reads a weight with a long stride.
Tensor floats_from(kernels::simd::Slabs& slabs, const Shape& shape) {
  const std::shared_ptr<std::byte> memory = slabs.allocate(byte_count(DType::fp32, shape));
  return Tensor::view(DType::fp32, shape, memory.get(), memory);
}

}  // namespace

const Tensor& Variables::value(const std::string& name) const {
  return (trained.contains(name) ? trained : frozen).at(name);
}

std::vector<nn::Parameter> trained_parameters(const nn::Config& config, std::int64_t lora) {
  if (lora == 0) return nn::parameters(config);
  std::vector<nn::Parameter> factors;
  for (const nn::Parameter& matrix : nn::parameters(config)) {
    if (matrix.layer < 0 || matrix.shape.size() != 2) continue;
    for (const nn::Parameter& factor : nn::lora_factors(matrix, lora)) factors.push_back(factor);
  }
  return factors;
}

Variables make_variables(const nn::Checkpoint& start, std::int64_t lora, std::int64_t seed,
                         ThreadPool& pool) {
  Variables variables;
  variables.trained = start.tensors.empty()
                          ? seeded_values(nn::parameters(start.config), seed, pool)
                          : start.tensors;
  if (lora > 0) {
    variables.frozen = std::exchange(
        variables.trained, seeded_values(trained_parameters(start.config, lora), seed, pool));
  }
  kernels::simd::Slabs slabs;
  for (auto& [name, value] : variables.trained) {
    Tensor master = floats_from(slabs, value.shape());
    convert(value.dtype(), value.bytes().data(), DType::fp32, master.mutable_bytes().data(),
            value.size());
    release_pages(value);
    value = master;
    variables.gradients[name] = floats_from(slabs, value.shape());
  }
  return variables;
}

}  // namespace milane::training

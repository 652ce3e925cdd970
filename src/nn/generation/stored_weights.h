#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "nn/models/parameters.h"
#include "transforms/quantize.h"

namespace milane::nn {

/// A checkpoint's tensors as constants. Each is prepared once, so all programs hold the same
/// `Tensor` and `cpu` packs it once.
class StoredWeights final : public Weights {
 public:
  StoredWeights(const Checkpoint& checkpoint, transforms::Quantization quantization)
      : checkpoint_(checkpoint), quantization_(quantization) {}

  Var get(Builder& b, const Parameter& parameter, DType dtype) override;
  Var project(Builder& b, Var x, const Parameter& matrix) override;
  /// The logits of `count` tokens from `first` on.
  Var classify(Builder& b, Var x, std::int64_t first, std::int64_t count);

  /// Of all that has been prepared.
  std::size_t bytes() const;

 private:
  Var constant(Builder& b, const std::string& name, const Tensor& stored, DType dtype);
  Var quantized(Builder& b, const std::string& name, FunctionRef<Tensor()> rows,
                transforms::Quantization quantization, DType dtype);

  const Checkpoint& checkpoint_;
  transforms::Quantization quantization_;
  NamedTensors plain_;
  std::map<std::string, transforms::QuantizedWeight> quantized_;
};

/// `count` rows of a matrix, with no copy.
Tensor rows_of(const Tensor& matrix, std::int64_t first, std::int64_t count);

}  // namespace milane::nn

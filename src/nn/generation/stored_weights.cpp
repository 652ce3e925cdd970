#include "nn/generation/stored_weights.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/spill.h"
#include "transforms/fold.h"

namespace milane::nn {
namespace {

using transforms::Quantization;

Tensor narrowed_to_half(const Tensor& stored, const std::string& name) {
  const Tensor half = stored.to(DType::fp16);
  const auto values = half.values<Half>();
  if (std::any_of(values.begin(), values.end(), [](Half h) { return (h.bits & 0x7C00) == 0x7C00; }))
    fail("the tensor '{}' does not fit fp16, which the engine needs; use the device cpu", name);
  release_pages(stored);
  return spill(half);
}

Tensor transposed_matrix(const Tensor& matrix) {
  Builder b;
  const Var wide = b.constant(matrix.to(DType::fp32));
  return *transforms::as_constant(b.transpose(wide, {1, 0})).value().data();
}

}  // namespace

Tensor rows_of(const Tensor& matrix, std::int64_t first, std::int64_t count) {
  const std::size_t row = matrix.bytes().size() / matrix.dim(0);
  return Tensor::view(matrix.dtype(), {count, matrix.dim(1)}, &matrix.bytes()[first * row],
                      matrix.owner());
}

Var StoredWeights::constant(Builder& b, const std::string& name, const Tensor& stored,
                            DType dtype) {
  if (!plain_.contains(name)) {
    poll_interrupt();
    // For fp32 a matrix keeps its stored width, and the device widens it as it goes.
    plain_[name] = stored.dtype() == dtype ? stored
                   : dtype == DType::fp16  ? narrowed_to_half(stored, name)
                   : stored.rank() == 1    ? stored.to(dtype)
                                           : stored;
  }
  return b.cast(b.constant(plain_[name], InputWeights::port_name({name})), dtype);
}

Var StoredWeights::quantized(Builder& b, const std::string& name, FunctionRef<Tensor()> rows,
                             Quantization quantization, DType dtype) {
  if (!quantized_.contains(name)) {
    poll_interrupt();
    const transforms::QuantizedWeight weight =
        transforms::quantize_projection(rows(), quantization, dtype);
    quantized_[name] = {spill(weight.data), spill(weight.scale),
                        weight.offset ? std::optional(spill(*weight.offset)) : std::nullopt,
                        weight.input_scale};
  }
  return transforms::dequantize(b, quantized_[name]);
}

Var StoredWeights::get(Builder& b, const Parameter& parameter, DType dtype) {
  return constant(b, parameter.name, checkpoint_.tensors.at(parameter.name), dtype);
}

Var StoredWeights::project(Builder& b, Var x, const Parameter& matrix) {
  if (quantization_ == Quantization::none) return Weights::project(b, x, matrix);
  const Tensor& stored = checkpoint_.tensors.at(matrix.name);
  const auto rows = [&] {
    return matrix.role == Parameter::Role::transposed ? transposed_matrix(stored) : stored;
  };
  // Keys and values that several heads share are few weights, and the most harmed by four bits.
  const bool is_shared =
      matrix.role == Parameter::Role::matrix && matrix.shape[0] < checkpoint_.config.width;
  const Var weight =
      quantized(b, matrix.name, rows, is_shared ? Quantization::int8 : quantization_, x.dtype());
  release_pages(stored);
  return b.linear(transforms::scale_input(x, quantized_.at(matrix.name)), weight);
}

Var StoredWeights::classify(Builder& b, Var x, std::int64_t first, std::int64_t count) {
  const std::string whole = classifier(checkpoint_.config).name;
  const std::string name = fmt::format("{}.{}", whole, first);
  const Tensor tile = rows_of(checkpoint_.tensors.at(whole), first, count);
  if (quantization_ == Quantization::none) return b.linear(x, constant(b, name, tile, x.dtype()));
  // No later layer averages the classifier's errors out, so it never gets fewer than eight bits.
  const Var weight =
      quantized(b, name, [&] { return Tensor(tile); }, Quantization::int8, x.dtype());
  release_pages(tile);
  return b.linear(x, weight);
}

std::size_t StoredWeights::bytes() const {
  std::size_t sum = 0;
  for (const auto& [name, tensor] : plain_) sum += tensor.bytes().size();
  for (const auto& [name, weight] : quantized_)
    sum += weight.data.bytes().size() + weight.scale.bytes().size() * (weight.offset ? 2 : 1);
  return sum;
}

}  // namespace milane::nn

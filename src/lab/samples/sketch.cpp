#include "lab/samples/sketch.h"

#include <cmath>
#include <memory>

#include "base/fail.h"
#include "base/text.h"
#include "mil/draft.h"

namespace milane::lab {
namespace {

// How the engine lays out a port of rank 5 is not on record, so no driver binds one.
Shape folded_to_rank4(const Shape& shape) {
  return {shape[0], shape[1] * shape[2], shape[3], shape[4]};
}

}  // namespace

Var Sketch::in(const Shape& shape, DType dtype) {
  const std::string name = "x" + std::to_string(inputs_++);
  if (!is_to_run_ || shape.size() != 5) return input(name, dtype, shape);
  return reshape(input(name, dtype, folded_to_rank4(shape)), shape);
}

Var Sketch::near(double low, const Shape& shape) { return unary("sigmoid", in(shape)) + low; }

Var Sketch::flags(const Shape& shape) { return binary("less", in(shape), 0.0); }

Var Sketch::full(Shape shape, double value) {
  return constant(Tensor::full(DType::fp16, std::move(shape), value));
}

Var Sketch::stored(const Shape& shape, mil::BlobReference blob) {
  if (is_to_run_) {
    const std::size_t size = byte_count(DType::fp16, shape);
    if (size > kMostWeightBytes) fail("it needs {} of weights", format_bytes(size));
    // Small enough that a long sum stays in range.
    const double bound = std::sqrt(static_cast<double>(shape.at(0)) / element_count(shape));
    return constant(random_.uniform(DType::fp16, shape, -bound, bound), "w");
  }
  auto constant = std::make_shared<mil::Constant>();
  if (blob.record_bytes) constant->data = Tensor(DType::fp16, shape);
  constant->blob = std::move(blob);
  return draft().constant("w", {DType::fp16, shape}, std::move(constant));
}

Var Sketch::int8_weight() {
  return op("constexpr_affine_dequantize", {{"quantized_data", bytes({32, 32})},
                                            {"zero_point", Tensor::scalar(DType::int8, 0)},
                                            {"scale", Tensor::scalar(DType::fp16, 0.5)},
                                            {"axis", 0}});
}

Var Sketch::pad(Var x, const Shape& amounts, const char* mode) {
  return op("pad", {{"x", x}, {"pad", amounts}, {"mode", mode}, {"constant_val", 0.0}});
}

Var Sketch::attention(bool has_mask) {
  const Var x = in({1, 2, 32, 32});
  return op("scaled_dot_product_attention",
            {{"query", x}, {"key", x}, {"value", x}, {"attn_mask", has_mask ? x : Var()}});
}

Var Sketch::sum_of_files(int count) {
  Var x = in({32});
  for (int i = 0; i < count; ++i) x = x + stored({32}, {std::to_string(i) + ".bin", 64});
  return x;
}

Program Sketch::finish(Var y) {
  if (is_to_run_ && y.rank() == 5) y = reshape(y, folded_to_rank4(y.shape()));
  return build({{y.value().producer != nullptr ? "y" : y.name(), y}});
}

}  // namespace milane::lab

// Convolutions and pools. Their geometry is in mil/window.h.

#include "base/fail.h"
#include "mil/ops/families.h"
#include "mil/ops/require.h"
#include "mil/window.h"

namespace milane::mil {
namespace {

std::vector<Type> infer_windowed(const Op& op) {
  const DType dtype = op.input("x").dtype();
  if (has_unranked_operand(op)) return {unranked_tensor(dtype)};
  const Window window = window_of(op);
  require_shape(op, "bias", {window.out_channels});
  return {{dtype, window.output_shape()}};
}

std::vector<Type> infer_convolution(const Op& op) {
  if (op.definition->opset < Opset::ios17) {
    require_fixed(op, {"bias"});
    if (op.kind == "conv_transpose") require_fixed(op, {"weight"});
  }
  return infer_windowed(op);
}

std::vector<Type> infer_quantized_convolution(const Op& op) {
  // Apple's definition also names 'lut', but has no parameter for the table.
  require_choice(op, "quantization_type", {"linear"});
  const std::int64_t bits = op.integer("nbits");
  if (bits < 1 || bits > 8) fail("'nbits' is {}, but must be from 1 to 8", bits);
  std::vector<Type> types = infer_convolution(op);
  for (const char* parameter : {"quant_scale", "quant_bias"}) {
    const Shape& shape = op.input(parameter).shape();
    if (types[0].ranked && shape != Shape(shape.size(), 1))
      require_shape(op, parameter, {types[0].dim(1)});
  }
  return types;
}

std::vector<Type> infer_l2_pool(const Op& op) {
  require_rank_between(op, "x", 3, 4);
  return infer_windowed(op);
}

std::vector<Parameter> convolution_parameters(DTypeSet weights, char variable,
                                              std::initializer_list<Parameter> more = {}) {
  std::vector<Parameter> all = {tensor("x", kFloats, 'T'),
                                tensor("weight", weights, variable),
                                tensor("bias", weights, variable).optional(),
                                constant("strides", kInt32).optional(),
                                constant("pad_type", kString).defaults_to("valid"),
                                constant("pad", kInt32).optional(),
                                constant("dilations", kInt32).optional(),
                                constant("groups", kInt32).defaults_to(1)};
  all.insert(all.end(), more);
  return all;
}

}  // namespace

// What iOS16 adds to convolutions and pools is the pad type 'same_lower'.

void define_convolutions(OpTable& table) {
  for (const Opset opset : {Opset::ios15, Opset::ios16, Opset::ios17}) {
    table.add("conv", convolution_parameters(kFloats, weight_variable(opset)), infer_convolution)
        .since(opset);
  }
  const Parameter output_shape = constant("output_shape", kInt32).optional();
  for (const Opset opset : {Opset::ios15, Opset::ios17}) {
    table
        .add("conv_transpose",
             convolution_parameters(kFloats, weight_variable(opset), {output_shape}),
             infer_convolution)
        .since(opset);
  }
  const std::vector quantized = convolution_parameters(
      {DType::uint8}, 'U',
      {constant("quantization_type", kString), constant("nbits", kInt32).defaults_to(8),
       constant("quant_scale", kFloats, 'T'), constant("quant_bias", kFloats, 'T')});
  for (const Opset opset : {Opset::ios15, Opset::ios16})
    table.add("conv_quantized", quantized, infer_quantized_convolution).since(opset);
}

void define_pools(OpTable& table) {
  const std::vector pool = {tensor("x", kFloats, 'T'),
                            constant("kernel_sizes", kInt32),
                            constant("strides", kInt32).optional(),
                            constant("pad_type", kString),
                            constant("pad", kInt32).optional(),
                            constant("ceil_mode", kBool).defaults_to(false)};
  std::vector average = pool;
  average.push_back(constant("exclude_padding_from_average", kBool).defaults_to(false));
  for (const Opset opset : {Opset::ios15, Opset::ios16}) {
    table.add("avg_pool", average, infer_windowed).since(opset);
    table.add("l2_pool", pool, infer_l2_pool).since(opset);
    table.add("max_pool", pool, infer_windowed).since(opset);
  }
}

}  // namespace milane::mil

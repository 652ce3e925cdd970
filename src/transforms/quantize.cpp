#include "transforms/quantize.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "mil/rewrite.h"
#include "transforms/fold.h"
#include "transforms/scale_search.h"
#include "transforms/upgrade.h"

namespace milane::transforms {
namespace {

constexpr std::int64_t kBlockWeights = 32;
// A smaller weight saves too little to be worth its error.
constexpr std::int64_t kLeastWeights = 2048;

DType code_type(Quantization quantization) {
  return quantization == Quantization::int8 ? DType::int8 : DType::uint4;
}

// For int4, the shortest equal blocks along axis 1 that have kBlockWeights or more.
Shape scale_shape(const Shape& weight, Quantization quantization) {
  Shape shape(weight.size(), 1);
  shape[0] = weight[0];
  if (quantization == Quantization::int8) return shape;
  std::int64_t length =
      std::min(weight[1], ceil_div(kBlockWeights, product(weight, 2, weight.size())));
  while (weight[1] % length != 0) ++length;
  shape[1] = weight[1] / length;
  return shape;
}

// The constant behind `value`, which a widening cast may hide, if it is worth quantizing.
const mil::Value* large_constant(const mil::Value& value) {
  const bool is_cast = value.producer != nullptr && value.producer->kind == "cast";
  const mil::Value& source = is_cast ? value.producer->input("x") : value;
  const bool fits = source.constant && is_float(source.dtype()) && is_float(value.dtype()) &&
                    source.rank() >= 2 && element_count(source.shape()) >= kLeastWeights;
  return fits ? &source : nullptr;
}

Var quantized_constant(Builder& b, const mil::Value& weight, Quantization quantization,
                       DType dtype) {
  if (weight.data() != nullptr) return dequantize(b, quantize(*weight.data(), quantization, dtype));
  const mil::Type scales{dtype, scale_shape(weight.shape(), quantization)};
  const bool has_offset = quantization == Quantization::int4;
  return b.op(
      "constexpr_blockwise_shift_scale",
      {{"data", absent_constant(b, "data", {code_type(quantization), weight.shape()}, &weight)},
       {"scale", absent_constant(b, "scale", scales)},
       {"offset", has_offset ? absent_constant(b, "offset", scales) : Var()}});
}

}  // namespace

Quantization parse_quantization(std::string_view name) {
  if (name == "int8") return Quantization::int8;
  if (name == "int4") return Quantization::int4;
  if (name.empty() || name == "none") return Quantization::none;
  fail("unknown quantization '{}'; use int8 or int4", name);
}

std::string_view name_of(Quantization quantization) {
  if (quantization == Quantization::none) return "none";
  return quantization == Quantization::int8 ? "int8" : "int4";
}

QuantizedWeight quantize(const Tensor& weight, Quantization quantization, DType dtype) {
  if (quantization == Quantization::none || weight.rank() < 2 || weight.size() == 0 ||
      !is_float(weight.dtype())) {
    fail("cannot quantize {} {} to {}", milane::name_of(weight.dtype()), to_string(weight.shape()),
         name_of(quantization));
  }
  const Shape shape = scale_shape(weight.shape(), quantization);
  Tensor codes = Tensor::uninitialized(DType::int8, weight.shape());
  Tensor scales = Tensor::uninitialized(DType::fp32, shape);
  Tensor offsets = Tensor::uninitialized(DType::fp32, shape);
  const std::int64_t run = weight.size() / scales.size();
  const std::int64_t run_bytes = run * bits_of(weight.dtype()) / 8;
  const auto fit = quantization == Quantization::int8 ? fit_int8 : fit_uint4;

  const auto fit_runs = [&](std::int64_t begin, std::int64_t end) {
    std::vector<float> values((end - begin) * run);
    convert(weight.dtype(), weight.bytes().data() + begin * run_bytes, DType::fp32,
            reinterpret_cast<std::byte*>(values.data()), std::ssize(values));
    if (!std::all_of(values.begin(), values.end(), [](float v) { return std::isfinite(v); })) {
      fail("cannot quantize a weight that holds an infinity or NaN");
    }
    for (std::int64_t i = begin; i < end; ++i) {
      const Grid grid = fit(std::span(values).subspan((i - begin) * run, run), dtype,
                            codes.mutable_values<std::int8_t>().subspan(i * run, run));
      scales.mutable_values<float>()[i] = grid.scale;
      offsets.mutable_values<float>()[i] = grid.offset;
    }
  };
  ThreadPool::shared().run_ranges(scales.size(), ceil_div(1 << 14, run), fit_runs);

  QuantizedWeight result{codes.to(code_type(quantization)), scales.to(dtype), {}};
  if (quantization == Quantization::int4) result.offset = offsets.to(dtype);
  return result;
}

Var dequantize(Builder& b, const QuantizedWeight& weight) {
  return b.op("constexpr_blockwise_shift_scale",
              {{"data", b.constant(weight.data, "data")},
               {"scale", b.constant(weight.scale, "scale")},
               {"offset", weight.offset ? b.constant(*weight.offset, "offset") : Var()}});
}

mil::FunctionPtr quantize(const mil::Function& function, Quantization quantization) {
  const mil::FunctionPtr upgraded = function.opset < Opset::ios18 ? upgrade(function) : nullptr;
  const mil::Function& source = upgraded ? *upgraded : function;
  // A decoder that is made inside a block is not visible outside it, so blocks are left alone.
  std::vector<bool> outermost(source.values.size());
  for (const mil::Op* op : source.body.ops) {
    if (!op->results.empty()) outermost[op->result().id] = quantization != Quantization::none;
  }
  std::map<std::pair<std::size_t, bool>, Var> done;
  return mil::rewrite(source, [&](const mil::Op& op, mil::Rewriter& r) {
    const bool is_matmul = op.kind == "matmul";
    if (!is_matmul && op.kind != "linear" && op.kind != "conv") return false;
    const mil::Value& operand = op.input(is_matmul ? "y" : "weight");
    const mil::Value* weight = large_constant(operand);
    if (!outermost[op.result().id] || weight == nullptr) return false;
    if (is_matmul && weight->rank() != 2) return false;

    const bool flip = is_matmul && !op.flag("transpose_y");
    Var& decoded = done[{operand.id, flip}];
    if (!decoded) {
      const Var rows = flip ? as_constant(r.b.transpose(r[*weight], {1, 0})) : r[*weight];
      decoded = quantized_constant(r.b, rows.value(), quantization, operand.dtype());
    }
    return r.replace(op, is_matmul ? r.copy_with(op, {{"y", decoded}, {"transpose_y", true}})
                                   : r.copy_with(op, {{"weight", decoded}}));
  });
}

}  // namespace milane::transforms

#include "transforms/quantize.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <tuple>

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

// `count` elements from `first`, in fp32.
std::vector<float> read_floats(const Tensor& weight, std::int64_t first, std::int64_t count) {
  std::vector<float> values(count);
  convert(weight.dtype(), weight.bytes().data() + first * bits_of(weight.dtype()) / 8, DType::fp32,
          reinterpret_cast<std::byte*>(values.data()), count);
  if (!std::all_of(values.begin(), values.end(), [](float v) { return std::isfinite(v); })) {
    fail("cannot quantize a weight that holds an infinity or NaN");
  }
  return values;
}

// The size of each column once all rows have one size, by two rounds of Sinkhorn's balancing.
// The greatest is 1, so that no input grows.
std::vector<float> column_sizes(const Tensor& weight) {
  constexpr float kLeast = 0x1p-8F;
  const std::int64_t width = weight.size() / weight.dim(0);
  const std::int64_t taps = width / weight.dim(1);
  std::vector<float> sizes(weight.dim(1), 1);
  for (int round = 0; round < 2; ++round) {
    std::vector<float> inverse(width);
    for (std::int64_t i = 0; i < width; ++i) inverse[i] = 1 / sizes[i / taps];
    std::vector<float> squares(width);
    for (std::int64_t first = 0; first < weight.size(); first += width) {
      const std::vector<float> row = read_floats(weight, first, width);
      double norm = 0;
      for (std::int64_t i = 0; i < width; ++i) {
        const double balanced = double{row[i]} * inverse[i];
        norm += balanced * balanced;
      }
      const auto unit = static_cast<float>(norm > 1e-60 ? 1 / std::sqrt(norm) : 0);
      for (std::int64_t i = 0; i < width; ++i) squares[i] += (row[i] * unit) * (row[i] * unit);
    }
    std::ranges::fill(sizes, 0.0F);
    for (std::int64_t i = 0; i < width; ++i) sizes[i / taps] += squares[i];
    const float most = std::ranges::max(sizes);
    for (float& size : sizes) size = most > 0 ? std::max(std::sqrt(size / most), kLeast) : 1;
  }
  return sizes;
}

void check_quantizable(const Tensor& weight, Quantization quantization) {
  if (quantization == Quantization::none || weight.rank() < 2 || weight.size() == 0 ||
      !is_float(weight.dtype())) {
    fail("cannot quantize {} {} to {}", milane::name_of(weight.dtype()), to_string(weight.shape()),
         name_of(quantization));
  }
}

// `divisors` has a number for each element of a row, or is empty.
QuantizedWeight encode_weight(const Tensor& weight, Quantization quantization, DType dtype,
                              const std::vector<float>& divisors) {
  const Shape shape = scale_shape(weight.shape(), quantization);
  Tensor codes = Tensor::uninitialized(DType::int8, weight.shape());
  Tensor scales = Tensor::uninitialized(DType::fp32, shape);
  Tensor offsets = Tensor::uninitialized(DType::fp32, shape);
  const std::int64_t width = weight.size() / weight.dim(0);
  const std::int64_t run = weight.size() / scales.size();
  const auto fit = quantization == Quantization::int8 ? fit_int8 : fit_uint4;

  const auto fit_rows = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin * width; first < end * width; first += width) {
      std::vector<float> row = read_floats(weight, first, width);
      for (std::size_t i = 0; i < divisors.size(); ++i) row[i] /= divisors[i];
      for (std::int64_t at = 0; at < width; at += run) {
        const Grid grid = fit(std::span(row).subspan(at, run), dtype,
                              codes.mutable_values<std::int8_t>().subspan(first + at, run));
        scales.mutable_values<float>()[(first + at) / run] = grid.scale;
        offsets.mutable_values<float>()[(first + at) / run] = grid.offset;
      }
    }
  };
  ThreadPool::shared().run_ranges(weight.dim(0), ceil_div(1 << 14, width), fit_rows);

  QuantizedWeight result{codes.to(code_type(quantization)), scales.to(dtype)};
  if (quantization == Quantization::int4) result.offset = offsets.to(dtype);
  return result;
}

Shape along_axis(std::int64_t length, std::int64_t axis) {
  Shape shape(-axis, 1);
  shape[0] = length;
  return shape;
}

struct Decoded {
  Var weight;
  Var input_scale;  // Empty if the input stays as it is.
};

Decoded quantized_constant(Builder& b, const mil::Value& weight, Quantization quantization,
                           DType dtype, bool may_scale_input) {
  if (const Tensor* data = weight.data()) {
    const QuantizedWeight made = may_scale_input ? quantize_projection(*data, quantization, dtype)
                                                 : quantize(*data, quantization, dtype);
    return {dequantize(b, made),
            made.input_scale ? b.constant(*made.input_scale, "input_scale") : Var()};
  }
  const mil::Type scales{dtype, scale_shape(weight.shape(), quantization)};
  const bool is_int4 = quantization == Quantization::int4;
  return {b.op("constexpr_blockwise_shift_scale",
               {{"data",
                 absent_constant(b, "data", {code_type(quantization), weight.shape()}, &weight)},
                {"scale", absent_constant(b, "scale", scales)},
                {"offset", is_int4 ? absent_constant(b, "offset", scales) : Var()}}),
          is_int4 && may_scale_input ? absent_constant(b, "input_scale", {dtype, {weight.dim(1)}})
                                     : Var()};
}

// The axis of `x`, from the end, that `op` sums with axis 1 of its weight; 0 if there is none.
std::int64_t summed_axis(const mil::Op& op) {
  const mil::Value& x = op.input("x");
  if (!x.type.ranked || !is_float(x.dtype())) return 0;
  if (op.kind == "conv") return op.integer("groups") == 1 ? 1 - x.rank() : 0;
  return op.kind == "matmul" && op.flag("transpose_x") && x.rank() > 1 ? -2 : -1;
}

Var times_along(Var x, Var scales, std::int64_t axis) {
  Builder b(x.draft());
  return x * as_constant(b.reshape(b.cast(scales, x.dtype()), along_axis(scales.dim(0), axis)));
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
  check_quantizable(weight, quantization);
  return encode_weight(weight, quantization, dtype, {});
}

QuantizedWeight quantize_projection(const Tensor& weight, Quantization quantization, DType dtype) {
  if (quantization != Quantization::int4) return quantize(weight, quantization, dtype);
  check_quantizable(weight, quantization);
  const Tensor sizes = Tensor::from({weight.dim(1)}, column_sizes(weight)).to(dtype);
  std::vector<float> divisors;
  for (const float size : sizes.to_vector<float>()) {
    divisors.insert(divisors.end(), product(weight.shape(), 2, weight.rank()), size);
  }
  QuantizedWeight result = encode_weight(weight, quantization, dtype, divisors);
  result.input_scale = sizes;
  return result;
}

Var scale_input(Var x, const QuantizedWeight& weight) {
  return weight.input_scale ? x * Builder(x.draft()).constant(*weight.input_scale, "input_scale")
                            : x;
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
  std::map<std::tuple<std::size_t, bool, bool>, Decoded> done;
  return mil::rewrite(source, [&](const mil::Op& op, mil::Rewriter& r) {
    const bool is_matmul = op.kind == "matmul";
    if (!is_matmul && op.kind != "linear" && op.kind != "conv") return false;
    const mil::Value& operand = op.input(is_matmul ? "y" : "weight");
    const mil::Value* weight = large_constant(operand);
    if (!outermost[op.result().id] || weight == nullptr) return false;
    if (is_matmul && weight->rank() != 2) return false;

    const bool flip = is_matmul && !op.flag("transpose_y");
    const std::int64_t axis = summed_axis(op);
    Decoded& decoded = done[{operand.id, flip, axis != 0}];
    if (!decoded.weight) {
      const Var rows = flip ? as_constant(r.b.transpose(r[*weight], {1, 0})) : r[*weight];
      decoded = quantized_constant(r.b, rows.value(), quantization, operand.dtype(), axis != 0);
    }
    Var x = r[op.input("x")];
    if (decoded.input_scale) x = times_along(x, decoded.input_scale, axis);
    return r.replace(
        op, is_matmul ? r.copy_with(op, {{"x", x}, {"y", decoded.weight}, {"transpose_y", true}})
                      : r.copy_with(op, {{"x", x}, {"weight", decoded.weight}}));
  });
}

}  // namespace milane::transforms

// Quantized activations, and the `constexpr_*` ops that unpack compressed weights. Inference reads
// no weight, so that it is quick and works where the weight file is absent.

#include <bit>
#include <vector>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "mil/ops/dims.h"
#include "mil/ops/families.h"

namespace milane::mil {
namespace {

constexpr DTypeSet kQuantizedBytes{DType::int8, DType::uint8};
constexpr DTypeSet kPaletteEntries = kQuantizedBytes | kFloats;
constexpr DTypeSet kCompressedWeights = kPaletteEntries | DTypeSet{DType::int4, DType::uint4};
constexpr DTypeSet kPaletteIndices{DType::uint1, DType::uint2, DType::uint3,
                                   DType::uint4, DType::uint6, DType::uint8};

// `data` with another dtype, once its scale and zero point are found to be one in all, or one for
// each place on the axis.
std::vector<Type> rescaled(const Op& op, std::string_view data, DType dtype) {
  Type type = op.input(data).type;
  const bool has_axis = op.find("axis") != nullptr;
  const std::int64_t length = has_axis ? type.dim(op.integer("axis")) : 1;
  for (const char* parameter : {"scale", "zero_point"}) {
    if (op.find(parameter) == nullptr || volume_of(shape_of_rank(op, parameter, 0, 1)) == 1)
      continue;
    if (!has_axis) fail("a '{}' that is a vector needs an 'axis'", parameter);
    require_shape(op, parameter, {length});
  }
  type.dtype = dtype;
  return {type};
}

std::vector<Type> infer_quantize(const Op& op) {
  require_choice(op, "output_dtype", {"int8", "uint8"});
  const DType dtype = *parse_dtype(op.text("output_dtype"));
  const Value* zero_point = op.find("zero_point");
  if (zero_point != nullptr && zero_point->dtype() != dtype) {
    fail("'zero_point' is {}, but 'output_dtype' is {}", name_of(zero_point->dtype()),
         name_of(dtype));
  }
  return rescaled(op, "input", dtype);
}

std::vector<Type> infer_constexpr_cast(const Op& op) {
  require_choice(op, "output_dtype", {"fp32"});
  return {{DType::fp32, op.input("source_val").shape()}};
}

// iOS16 packs `bits` for each element of 'shape' into a vector of bytes.
std::vector<Type> unpacked(const Op& op, std::string_view bytes, int bits, DType dtype) {
  const Type type = type_from_shape(op, "shape", dtype);
  const std::int64_t all_bits = type.ranked ? multiply_dims(volume_of(type.shape), bits) : kUnknown;
  require_shape(op, bytes, {all_bits == kUnknown ? kUnknown : ceil_div(all_bits, 8)});
  return {type};
}

std::vector<Type> infer_packed_palette(const Op& op) {
  const std::int64_t entries = shape_of_rank(op, "lut", 1)[0];
  if (entries != 2 && entries != 4 && entries != 16 && entries != 64 && entries != 256) {
    fail("'lut' must have 2, 4, 16, 64 or 256 entries, but has {}", entries);
  }
  const int bits = std::countr_zero(static_cast<std::uint64_t>(entries));
  return unpacked(op, "indices", bits, op.input("lut").dtype());
}

std::vector<Type> infer_packed_sparse(const Op& op) {
  shape_of_rank(op, "nonzero_data", 1);
  return unpacked(op, "mask", 1, op.input("nonzero_data").dtype());
}

// The leading axes of `parameter` count the equal blocks of each axis of `shape`.
const Shape& require_blocks(const Op& op, std::string_view parameter, const Shape& shape,
                            int extra_axes) {
  const Shape& blocks = shape_of_rank(op, parameter, static_cast<int>(shape.size()) + extra_axes);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (blocks[axis] < 1 || shape[axis] % blocks[axis] != 0) {
      fail("'{}' {} does not divide {} into equal blocks", parameter, to_string(blocks),
           to_string(shape));
    }
  }
  return blocks;
}

DType shifted_and_scaled(const Op& op, const Shape& shape, DType stored) {
  const Shape& blocks = require_blocks(op, "scale", shape, 0);
  if (const Value* offset = op.find("offset")) {
    require_shape(op, "offset", blocks);
    if (!is_float(offset->dtype()) && offset->dtype() != stored) {
      fail("'offset' must be a float or {}, but is {}", name_of(stored), name_of(offset->dtype()));
    }
  }
  return op.input("scale").dtype();
}

std::vector<Type> infer_blockwise(const Op& op) {
  const Shape& shape = shape_of_rank(op, "data", 1, kMaxRank);
  return {{shifted_and_scaled(op, shape, op.input("data").dtype()), shape}};
}

std::vector<Type> infer_sparse_blockwise(const Op& op) {
  const Shape& shape = shape_of_rank(op, "data_mask", 1, kMaxRank);
  const DType dtype = shifted_and_scaled(op, shape, op.input("nonzero_data").dtype());
  return {op.input("data_mask").type, {dtype, shape_of_rank(op, "nonzero_data", 1)}};
}

// 'lut' is [blocks..., entries, vector]: each index stands for a vector along 'vector_axis'.
Shape depalettized(const Op& op, Shape shape, DType indices) {
  const Shape& lut = require_blocks(op, "lut", shape, 2);
  const std::int64_t entries = std::int64_t{1} << bits_of(indices);
  if (lut[shape.size()] != entries) {
    fail("{} indices need a 'lut' of {} entries, but it has {}", name_of(indices), entries,
         lut[shape.size()]);
  }
  if (op.find("vector_axis") != nullptr) {
    std::int64_t& length = shape[normalize_axis(op.integer("vector_axis"), shape.size())];
    length = multiply_dims(length, lut.back());
  } else if (lut.back() != 1) {
    fail("a 'lut' of vectors needs a 'vector_axis'");
  }
  return shape;
}

std::vector<Type> infer_palette(const Op& op) {
  const Shape& shape = shape_of_rank(op, "indices", 1, kMaxRank);
  return {{op.input("lut").dtype(), depalettized(op, shape, op.input("indices").dtype())}};
}

std::vector<Type> infer_sparse_palette(const Op& op) {
  const Shape shape = depalettized(op, shape_of_rank(op, "indices_mask", 1, kMaxRank),
                                   op.input("indices_nonzero_data").dtype());
  const std::int64_t count = shape_of_rank(op, "indices_nonzero_data", 1)[0];
  const Value& lut = op.input("lut");
  return {{DType::uint1, shape}, {lut.dtype(), {multiply_dims(count, lut.dim(-1))}}};
}

std::vector<Type> infer_sparse(const Op& op) {
  shape_of_rank(op, "nonzero_data", 1);
  return {{op.input("nonzero_data").dtype(), op.input("mask").shape()}};
}

void define_ios16_weights(OpTable& table) {
  const auto add = [&](std::string_view name, std::vector<Parameter> parameters, Infer infer) {
    table.add(name, std::move(parameters), infer).since(Opset::ios16);
  };
  const Parameter shape = constant("shape", {DType::uint32});
  add("constexpr_affine_dequantize",
      {constant("quantized_data", kQuantizedBytes),
       constant("zero_point", kQuantizedBytes | DTypeSet{DType::fp32}), constant("scale", kFloats),
       constant("axis", kInt32)},
      [](const Op& op) { return rescaled(op, "quantized_data", op.input("scale").dtype()); });
  add("constexpr_cast", {constant("source_val", {DType::fp16}), constant("output_dtype", kString)},
      infer_constexpr_cast);
  add("constexpr_lut_to_dense",
      {constant("indices", {DType::uint8}), constant("lut", kPaletteEntries), shape},
      infer_packed_palette);
  add("constexpr_sparse_to_dense",
      {constant("nonzero_data", kPaletteEntries), constant("mask", {DType::uint8}), shape},
      infer_packed_sparse);
}

void define_ios18_weights(OpTable& table) {
  const auto add = [&](std::string_view name, std::vector<Parameter> parameters, Infer infer) {
    table.add(name, std::move(parameters), infer).since(Opset::ios18);
  };
  const Parameter scale = constant("scale", kFloats);
  const Parameter offset = constant("offset", kCompressedWeights).optional();
  const Parameter nonzero = constant("nonzero_data", kCompressedWeights);
  const Parameter lut = constant("lut", kPaletteEntries);
  const Parameter vector_axis = constant("vector_axis", kInt32).optional();
  add("constexpr_blockwise_shift_scale", {constant("data", kCompressedWeights), scale, offset},
      infer_blockwise);
  add("constexpr_sparse_blockwise_shift_scale",
      {constant("data_mask", {DType::uint1}), nonzero, scale, offset}, infer_sparse_blockwise);
  add("constexpr_lut_to_dense", {constant("indices", kPaletteIndices), lut, vector_axis},
      infer_palette);
  add("constexpr_lut_to_sparse",
      {constant("indices_mask", {DType::uint1}), constant("indices_nonzero_data", kPaletteIndices),
       lut, vector_axis},
      infer_sparse_palette);
  add("constexpr_sparse_to_dense", {nonzero, constant("mask", {DType::uint1})}, infer_sparse);
  // The same op again: iOS18 stores its arguments as inputs, where iOS16 has attributes.
  add("constexpr_cast", table.find("constexpr_cast", Opset::ios16)->parameters,
      infer_constexpr_cast);
}

}  // namespace

void define_compression(OpTable& table) {
  define_ios16_weights(table);
  define_ios18_weights(table);

  const Parameter axis = constant("axis", kInt32).optional();
  table
      .add("quantize",
           {tensor("input", kFloats, 'T'), constant("zero_point", kQuantizedBytes).optional(),
            constant("scale", kFloats, 'T'), axis, constant("output_dtype", kString)},
           infer_quantize)
      .since(Opset::ios17);
  table
      .add("dequantize",
           {tensor("input", kQuantizedBytes, 'T'),
            constant("zero_point", kQuantizedBytes, 'T').optional(), constant("scale", kFloats),
            axis},
           [](const Op& op) { return rescaled(op, "input", op.input("scale").dtype()); })
      .since(Opset::ios17);
}

}  // namespace milane::mil

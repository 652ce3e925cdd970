#pragma once

// For type inference: arithmetic on axes that may be unknown, and arguments that give shapes.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "mil/definition.h"
#include "mil/ops/require.h"
#include "milane/limits.h"

namespace milane::mil {

/// What the ops that only move data take: at first, and from iOS17 on.
inline constexpr DTypeSet kMovable = kNumbers | kBool;
inline constexpr DTypeSet kMovable17 = kMovable | kSmallIntegers;
inline constexpr DTypeSet kAnyDType =
    kMovable17 | DTypeSet{DType::string,  DType::bf16,  DType::fp64,  DType::fp8e4m3,
                          DType::fp8e5m2, DType::int4,  DType::int64, DType::uint1,
                          DType::uint2,   DType::uint3, DType::uint4, DType::uint6,
                          DType::uint32,  DType::uint64};
/// Shapes and bounds from iOS17 on.
inline constexpr DTypeSet kSignedIndices{DType::int8, DType::int16, DType::int32};

constexpr bool dims_agree(std::int64_t a, std::int64_t b) {
  return a == b || a == kUnknown || b == kUnknown;
}
std::int64_t add_dims(std::int64_t a, std::int64_t b);
std::int64_t multiply_dims(std::int64_t a, std::int64_t b);
/// Throws, naming `what`, if there is a remainder.
std::int64_t divide_dim(std::int64_t length, std::int64_t divisor, std::string_view what);
std::int64_t volume_of(const Shape& shape);

/// The axes from `begin` up to, but not including, `end`.
Shape axes_of(const Shape& shape, std::size_t begin, std::size_t end = kMaxRank);
Shape joined(Shape head, const Shape& tail);
/// What either of two compatible shapes knows.
Shape refined(Shape a, const Shape& b);

/// The shape of an argument. Throws unless its rank is from `least` to `most`.
const Shape& shape_of_rank(const Op& op, std::string_view parameter, int least, int most);
inline const Shape& shape_of_rank(const Op& op, std::string_view parameter, int rank) {
  return shape_of_rank(op, parameter, rank, rank);
}

/// The dtype of the argument, or of its default.
DType argument_dtype(const Op& op, std::string_view parameter);
/// Nothing if the argument is absent or computed.
std::optional<Shape> known_integers(const Op& op, std::string_view parameter);
std::int64_t integer_at_least(const Op& op, std::string_view parameter, std::int64_t least);
/// The tensor whose shape is the value of the argument, as far as that is known.
Type type_from_shape(const Op& op, std::string_view parameter, DType dtype);

/// For an op whose one result has the dtype of its first parameter: while an operand's rank is
/// unknown, so is the result's, and the checks wait until run time.
template <Infer kInfer>
std::vector<Type> once_ranked(const Op& op) {
  if (!has_unranked_operand(op)) return kInfer(op);
  return {unranked_tensor(op.inputs(op.definition->parameters[0].name)[0]->dtype())};
}

}  // namespace milane::mil

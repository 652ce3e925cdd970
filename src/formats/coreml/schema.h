#pragma once

// The field numbers of Core ML's messages, from Model.proto, FeatureTypes.proto and MIL.proto in
// apple/coremltools.

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "milane/port.h"

namespace milane::formats::schema {

// clang-format off
namespace model { enum : std::uint32_t { version = 1, description = 2, program = 502 }; }
namespace description {
enum : std::uint32_t { function = 20, default_function = 21, metadata = 100 };
}
namespace metadata { enum : std::uint32_t { user_defined = 100 }; }
namespace feature { enum : std::uint32_t { name = 1, type = 3 }; }
namespace feature_type {
enum : std::uint32_t {
  int64 = 1, string = 3, image = 4, array = 5, dictionary = 6, state = 8, is_optional = 1000
};
}
namespace array {
enum : std::uint32_t {
  shape = 1, dtype = 2, enumerated = 21, ranges = 31,
  default_int = 41, default_float = 51, default_double = 61
};
}
namespace image { enum : std::uint32_t { width = 1, height = 2, color = 3, enumerated = 21, ranges = 31 }; }
namespace range { enum : std::uint32_t { lower = 1, upper = 2 }; }

namespace program { enum : std::uint32_t { version = 1, function = 2, attribute = 4 }; }
namespace function { enum : std::uint32_t { input = 1, opset = 2, block = 3 }; }
namespace block { enum : std::uint32_t { input = 1, output = 2, op = 3 }; }
namespace op { enum : std::uint32_t { kind = 1, input = 2, output = 3, block = 4, attribute = 5 }; }
namespace binding { enum : std::uint32_t { name = 1, value = 2 }; }
namespace named_type { enum : std::uint32_t { name = 1, type = 2 }; }
namespace type { enum : std::uint32_t { tensor = 1, list = 2, dictionary = 4, state = 5 }; }
namespace tensor_type { enum : std::uint32_t { dtype = 1, rank = 2, dimension = 3 }; }
namespace dimension { enum : std::uint32_t { constant = 1, unknown = 2 }; }
namespace value { enum : std::uint32_t { type = 2, immediate = 3, blob = 5 }; }
namespace immediate { enum : std::uint32_t { tensor = 1, list = 3, dictionary = 4 }; }
namespace blob { enum : std::uint32_t { file = 1, offset = 2 }; }
namespace elements {
enum : std::uint32_t { floats = 1, ints = 2, bools = 3, strings = 4, longs = 5, doubles = 6, bytes = 7 };
}
// clang-format on

/// The field of a message that only wraps one value or list, and the two fields of a pair.
inline constexpr std::uint32_t kOnly = 1;
inline constexpr std::uint32_t kFirst = 1;
inline constexpr std::uint32_t kSecond = 2;

/// A model's description and a function's have the same fields under different numbers.
struct Signature {
  std::uint32_t input, output, state, predicted_label, predicted_probabilities;
};
inline constexpr Signature kModelSignature{1, 10, 13, 11, 12};
inline constexpr Signature kFunctionSignature{2, 3, 6, 4, 5};

/// Our keys for the fields of `Metadata`, from field 1 on.
inline constexpr std::array<const char*, 4> kMetadataKeys{"description", "version", "author",
                                                          "license"};

inline constexpr std::array<std::pair<DType, int>, 22> kDataTypes{{
    {DType::boolean, 1},  {DType::string, 2},   {DType::fp16, 10},   {DType::fp32, 11},
    {DType::fp64, 12},    {DType::bf16, 13},    {DType::int8, 21},   {DType::int16, 22},
    {DType::int32, 23},   {DType::int64, 24},   {DType::int4, 25},   {DType::uint8, 31},
    {DType::uint16, 32},  {DType::uint32, 33},  {DType::uint64, 34}, {DType::uint4, 35},
    {DType::uint2, 36},   {DType::uint1, 37},   {DType::uint6, 38},  {DType::uint3, 39},
    {DType::fp8e4m3, 40}, {DType::fp8e5m2, 41},
}};

inline constexpr std::array<std::pair<DType, int>, 5> kArrayTypes{{
    {DType::fp16, 0x10010},
    {DType::fp32, 0x10020},
    {DType::fp64, 0x10040},
    {DType::int8, 0x20008},
    {DType::int32, 0x20020},
}};

inline constexpr std::array<std::pair<ColorLayout, int>, 4> kColorSpaces{{
    {ColorLayout::grayscale, 10},
    {ColorLayout::rgb, 20},
    {ColorLayout::bgr, 30},
    {ColorLayout::grayscale_fp16, 40},
}};

template <typename T, std::size_t N>
std::optional<int> code_of(const std::array<std::pair<T, int>, N>& table, T meaning) {
  for (const auto& row : table)
    if (row.first == meaning) return row.second;
  return {};
}

template <typename T, std::size_t N>
std::optional<T> meaning_of(const std::array<std::pair<T, int>, N>& table, std::int64_t code) {
  for (const auto& row : table)
    if (row.second == code) return row.first;
  return {};
}

/// "CoreML5" is iOS15, and a model that needs it has specification version 6.
inline constexpr int kOpsetToCoreMl = -10;
inline constexpr int kOpsetToSpecification = -9;

}  // namespace milane::formats::schema

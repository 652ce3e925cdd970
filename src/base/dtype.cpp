#include <array>
#include <optional>

#include "milane/tensor.h"

namespace milane {
namespace {

struct DTypeRow {
  std::string_view name;
  int bits;
};

// In the order of `DType`.
constexpr std::array<DTypeRow, 22> kDTypeRows{
    {{"bool", 8},      {"string", 0},  {"fp16", 16},   {"bf16", 16},  {"fp32", 32},  {"fp64", 64},
     {"fp8e4m3fn", 8}, {"fp8e5m2", 8}, {"int4", 4},    {"int8", 8},   {"int16", 16}, {"int32", 32},
     {"int64", 64},    {"uint1", 1},   {"uint2", 2},   {"uint3", 3},  {"uint4", 4},  {"uint6", 6},
     {"uint8", 8},     {"uint16", 16}, {"uint32", 32}, {"uint64", 64}}};

}  // namespace

std::string_view name_of(DType dtype) { return kDTypeRows[static_cast<std::size_t>(dtype)].name; }

int bits_of(DType dtype) { return kDTypeRows[static_cast<std::size_t>(dtype)].bits; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (std::size_t i = 0; i < kDTypeRows.size(); ++i) {
    if (kDTypeRows[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace milane

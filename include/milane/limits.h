#pragma once

#include <cstdint>
#include <string_view>

#include "milane/export.h"

namespace milane {

/// Bounds on what a model from a stranger can ask for. Each lies above anything real.
enum class Limit : std::uint8_t {
  ops,              ///< In one function.
  tensor_bytes,     ///< Of one tensor.
  archive_bytes,    ///< That one archive or image expands to.
  loop_iterations,  ///< Of all `while_loop`s in one evaluation.
};

inline constexpr int kMaxNesting = 64;
inline constexpr int kMaxRank = 16;

MILANE_API std::uint64_t limit(Limit which);
/// For the whole process.
MILANE_API void set_limit(Limit which, std::uint64_t value);
/// By the name that a refusal gives, such as "tensor-bytes".
MILANE_API Limit parse_limit(std::string_view name);

}  // namespace milane

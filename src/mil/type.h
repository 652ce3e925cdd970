#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "milane/tensor.h"

namespace milane::mil {

/// The type of a value. A scalar is a tensor of rank 0.
struct Type {
  enum class Kind : std::uint8_t { tensor, state, list, dictionary };

  // Of the tensor, the state's tensor, the list's elements or the dictionary's values.
  DType dtype = DType::fp32;
  Shape shape;
  Kind kind = Kind::tensor;
  /// False where even the rank is known only at run time; `shape` is then empty.
  bool ranked = true;
  std::int64_t length = kUnknown;  ///< Of a list.
  DType key = DType::string;       ///< Of a dictionary.

  static Type of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

  bool is_tensor() const { return kind == Kind::tensor; }
  bool is_state() const { return kind == Kind::state; }
  bool is_static() const { return ranked && milane::is_static(shape); }
  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative axis counts from the end. Throws if it is outside the rank.
  std::int64_t dim(std::int64_t axis) const;
  /// As MIL 1.3 writes it: "tensor<fp16, [1, ?]>", "int32".
  std::string text() const;

  bool operator==(const Type&) const = default;
};

/// Whether one value could have both types.
bool compatible(const Type& a, const Type& b);

}  // namespace milane::mil

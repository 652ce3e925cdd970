#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "milane/export.h"

namespace milane {

/// MIL's element types. Those under eight bits are packed, low bits first.
enum class DType : std::uint8_t {
  boolean,
  string,
  fp16,
  bf16,
  fp32,
  fp64,
  fp8e4m3,
  fp8e5m2,
  int4,
  int8,
  int16,
  int32,
  int64,
  uint1,
  uint2,
  uint3,
  uint4,
  uint6,
  uint8,
  uint16,
  uint32,
  uint64,
};

/// The name in MIL text, such as "fp16" or "bool".
MILANE_API std::string_view name_of(DType dtype);
MILANE_API std::optional<DType> parse_dtype(std::string_view name);
/// Bits of storage an element: 8 for `boolean`, 0 for `string`.
MILANE_API int bits_of(DType dtype);
constexpr bool is_float(DType dtype) { return dtype >= DType::fp16 && dtype <= DType::fp8e5m2; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::int4; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::uint1; }

/// The bits of an IEEE half-precision number.
struct Half {
  std::uint16_t bits = 0;
};

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>)
    return DType::boolean;
  else if constexpr (std::is_same_v<T, Half>)
    return DType::fp16;
  else if constexpr (std::is_same_v<T, float>)
    return DType::fp32;
  else if constexpr (std::is_same_v<T, double>)
    return DType::fp64;
  else if constexpr (std::is_same_v<T, std::int8_t>)
    return DType::int8;
  else if constexpr (std::is_same_v<T, std::int16_t>)
    return DType::int16;
  else if constexpr (std::is_same_v<T, std::int32_t>)
    return DType::int32;
  else if constexpr (std::is_same_v<T, std::int64_t>)
    return DType::int64;
  else if constexpr (std::is_same_v<T, std::uint8_t>)
    return DType::uint8;
  else if constexpr (std::is_same_v<T, std::uint16_t>)
    return DType::uint16;
  else if constexpr (std::is_same_v<T, std::uint32_t>)
    return DType::uint32;
  else {
    static_assert(std::is_same_v<T, std::uint64_t>, "no MIL type for this C++ type");
    return DType::uint64;
  }
}

using Shape = std::vector<std::int64_t>;

/// The length of an axis that is known only at run time.
inline constexpr std::int64_t kUnknown = -1;

/// Throws on overflow, and for an unknown or negative axis.
MILANE_API std::int64_t element_count(const Shape& shape);
MILANE_API std::size_t byte_count(DType dtype, const Shape& shape);
MILANE_API bool is_static(const Shape& shape);
/// "[1, ?, 8]".
MILANE_API std::string to_string(const Shape& shape);

/// A dense row-major array. Copies share the storage; `clone` makes a new one.
class MILANE_API Tensor {
 public:
  /// No elements, with shape [0].
  Tensor();
  /// Zeros.
  Tensor(DType dtype, Shape shape);

  static Tensor uninitialized(DType dtype, Shape shape);
  static Tensor full(DType dtype, Shape shape, double value);
  static Tensor scalar(DType dtype, double value) { return full(dtype, {}, value); }
  static Tensor from_bytes(DType dtype, Shape shape, std::span<const std::byte> bytes);
  static Tensor from_strings(Shape shape, std::vector<std::string> values);
  template <typename T>
  static Tensor from(Shape shape, const std::vector<T>& values) {
    return from_bytes(dtype_of<T>(), std::move(shape), std::as_bytes(std::span(values)));
  }
  /// No copy: `owner` keeps `data` alive. The data is aligned for `dtype`, and may be read-only.
  static Tensor view(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// A negative axis counts from the end.
  std::int64_t dim(std::int64_t axis) const;
  std::int64_t size() const { return size_; }

  std::span<const std::byte> bytes() const { return {data_, byte_count_}; }
  std::span<std::byte> mutable_bytes() { return {data_, byte_count_}; }
  /// Throws unless `T` is the element type.
  template <typename T>
  std::span<const T> values() const {
    return {static_cast<const T*>(data_as(dtype_of<T>())), static_cast<std::size_t>(size_)};
  }
  template <typename T>
  std::span<T> mutable_values() {
    return {static_cast<T*>(data_as(dtype_of<T>())), static_cast<std::size_t>(size_)};
  }
  std::span<const std::string> strings() const;
  /// One element of any numeric type, by flat index. Slow: for parameters and tests.
  double at(std::int64_t index) const;

  /// Shares the storage if the type is the same. Floats round to nearest even. A float becomes an
  /// integer by truncation and saturates, NaN giving 0; an integer that does not fit wraps.
  Tensor to(DType dtype) const;
  template <typename T>
  std::vector<T> to_vector() const {
    const Tensor converted = to(dtype_of<T>());
    return {converted.values<T>().begin(), converted.values<T>().end()};
  }
  /// Shares the storage.
  Tensor reshaped(Shape shape) const;
  Tensor clone() const;
  /// What keeps the storage alive, for caches that hold a weak reference to it.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The same type, shape and bits.
  bool operator==(const Tensor& other) const;

 private:
  void* data_as(DType dtype) const;

  DType dtype_ = DType::fp32;
  Shape shape_;
  std::int64_t size_ = 0;
  std::size_t byte_count_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;
using NamedShapes = std::map<std::string, Shape, std::less<>>;

}  // namespace milane

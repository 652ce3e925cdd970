#include "base/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "base/fail.h"
#include "base/half_simd.h"

namespace milane {
namespace {

template <typename T>
T load_element(const std::byte* data, std::int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

// Rounding to odd keeps enough of the discarded bits for a second rounding to be right.
float narrow_to_odd(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (!std::isfinite(value)) return static_cast<float>(value);
  const auto nearest = static_cast<float>(std::clamp(value, -kLargest, kLargest));
  if (nearest == value) return nearest;
  const auto bits = std::bit_cast<std::uint32_t>(nearest);
  return std::bit_cast<float>((std::abs(nearest) > std::abs(value) ? bits - 1 : bits) | 1U);
}

std::uint16_t to_bf16(double value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(narrow_to_odd(value));
  return static_cast<std::uint16_t>((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
}

double from_fp8(DType dtype, unsigned bits) {
  if (dtype == DType::fp8e5m2) return to_float(Half{static_cast<std::uint16_t>(bits << 8)});
  if ((bits & 0x7FU) == 0x7FU) return std::numeric_limits<double>::quiet_NaN();
  // Placed in a half's fields, the exponent's bias is 8 too large.
  return 256.0 *
         to_float(Half{static_cast<std::uint16_t>((bits & 0x80U) << 8 | (bits & 0x7FU) << 7)});
}

std::uint8_t to_fp8(DType dtype, double value) {
  if (std::isnan(value)) return 0x7F;
  const unsigned largest = dtype == DType::fp8e5m2 ? 0x7B : 0x7E;
  unsigned code = 0;
  for (; code < largest; ++code) {
    const double middle = (from_fp8(dtype, code) + from_fp8(dtype, code + 1)) / 2;
    if (std::abs(value) < middle || (std::abs(value) == middle && code % 2 == 0)) break;
  }
  return static_cast<std::uint8_t>(code | (std::signbit(value) ? 0x80U : 0U));
}

unsigned load_bits(const std::byte* data, std::int64_t index, int bits) {
  const std::int64_t first = index * bits;
  auto window = std::to_integer<unsigned>(data[first / 8]);
  if (first % 8 + bits > 8) window |= std::to_integer<unsigned>(data[first / 8 + 1]) << 8;
  return (window >> (first % 8)) & ((1U << bits) - 1);
}

// Elements are stored in order, so the first to reach a byte clears it.
void append_bits(std::byte* data, std::int64_t index, int bits, std::int64_t value) {
  const std::int64_t first = index * bits;
  const unsigned window = (static_cast<unsigned>(value) & ((1U << bits) - 1)) << (first % 8);
  std::byte& low = data[first / 8];
  low = (first % 8 == 0 ? std::byte{0} : low) | static_cast<std::byte>(window);
  if (first % 8 + bits > 8) data[first / 8 + 1] = static_cast<std::byte>(window >> 8);
}

// `Wide` is double for a float source and int64 for any other, and holds its values exactly.
template <typename Wide>
void widen(DType from, const std::byte* source, std::int64_t start, std::span<Wide> out) {
  const auto each = [&](auto load) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = static_cast<Wide>(load(start + i));
  };
  const auto as = [&]<typename T>(T) {
    each([&](std::int64_t i) { return load_element<T>(source, i); });
  };
  if constexpr (std::is_same_v<Wide, double>) {
    switch (from) {
      case DType::fp16:
        return each([&](auto i) { return to_float(load_element<Half>(source, i)); });
      case DType::bf16:
        return each([&](auto i) { return bf16_to_float(load_element<std::uint16_t>(source, i)); });
      case DType::fp32:
        return as(float{});
      case DType::fp64:
        return as(double{});
      default:
        return each([&](auto i) { return from_fp8(from, load_element<std::uint8_t>(source, i)); });
    }
  } else {
    const int bits = bits_of(from);
    switch (from) {
      case DType::boolean:
        return each([&](auto i) { return source[i] != std::byte{0}; });
      case DType::int4:
        return each([&](auto i) { return static_cast<int>(load_bits(source, i, 4) ^ 8U) - 8; });
      case DType::int8:
        return as(std::int8_t{});
      case DType::int16:
        return as(std::int16_t{});
      case DType::int32:
        return as(std::int32_t{});
      case DType::int64:
      case DType::uint64:
        return as(std::int64_t{});
      case DType::uint8:
        return as(std::uint8_t{});
      case DType::uint16:
        return as(std::uint16_t{});
      case DType::uint32:
        return as(std::uint32_t{});
      default:
        return each([&](auto i) { return load_bits(source, i, bits); });
    }
  }
}

// Truncates and saturates a float; leaves an integer to wrap when it is stored.
class IntegerRange {
 public:
  explicit IntegerRange(DType dtype) {
    constexpr double kLargestInt64 = 0x1p63 - 1024;
    const double span = std::ldexp(1.0, bits_of(dtype) - (is_unsigned(dtype) ? 0 : 1));
    low_ = is_unsigned(dtype) ? 0 : -span;
    high_ = std::min(span - 1, kLargestInt64);
  }
  std::int64_t operator()(double value) const {
    return std::isnan(value) ? 0 : static_cast<std::int64_t>(std::clamp(value, low_, high_));
  }
  std::int64_t operator()(std::int64_t value) const { return value; }

 private:
  double low_;
  double high_;
};

template <typename Wide>
void narrow(std::span<const Wide> in, DType to, std::byte* target, std::int64_t start) {
  const auto each = [&](auto make) {
    for (std::size_t i = 0; i < in.size(); ++i) {
      const auto value = make(in[i]);
      std::memcpy(target + (start + i) * sizeof(value), &value, sizeof(value));
    }
  };
  switch (to) {
    case DType::boolean:
      return each([](Wide x) { return x != 0; });
    case DType::fp16:
      return each([](Wide x) { return to_half(static_cast<double>(x)); });
    case DType::bf16:
      return each([](Wide x) { return to_bf16(static_cast<double>(x)); });
    case DType::fp32:
      return each([](Wide x) { return static_cast<float>(x); });
    case DType::fp64:
      return each([](Wide x) { return static_cast<double>(x); });
    case DType::fp8e4m3:
    case DType::fp8e5m2:
      return each([&](Wide x) { return to_fp8(to, static_cast<double>(x)); });
    default:
      break;
  }
  const IntegerRange fit(to);
  switch (const int bits = bits_of(to)) {
    case 8:
      return each([&](Wide x) { return static_cast<std::uint8_t>(fit(x)); });
    case 16:
      return each([&](Wide x) { return static_cast<std::uint16_t>(fit(x)); });
    case 32:
      return each([&](Wide x) { return static_cast<std::uint32_t>(fit(x)); });
    case 64:
      return each(fit);
    default:
      for (std::size_t i = 0; i < in.size(); ++i) append_bits(target, start + i, bits, fit(in[i]));
  }
}

template <typename Wide>
void convert_through(DType from, const std::byte* source, DType to, std::byte* target,
                     std::int64_t first, std::int64_t count) {
  constexpr std::int64_t kBatch = 256;
  std::array<Wide, kBatch> batch;
  for (std::int64_t done = 0; done < count; done += kBatch) {
    const std::span<Wide> part(batch.data(), std::min(kBatch, count - done));
    widen(from, source, first + done, part);
    narrow<Wide>(part, to, target, done);
  }
}

void convert_range(DType from, const std::byte* source, DType to, std::byte* target,
                   std::int64_t first, std::int64_t count) {
  if (from == DType::string || to == DType::string) {
    fail("{} cannot be converted to {}", name_of(from), name_of(to));
  }
  (is_float(from) ? convert_through<double> : convert_through<std::int64_t>)(from, source, to,
                                                                             target, first, count);
}

}  // namespace

Half to_half(double value) { return to_half(narrow_to_odd(value)); }

void convert(DType from, const std::byte* source, DType to, std::byte* target, std::int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, ceil_div(count * bits_of(from), 8));
  } else if (from == DType::fp16 && to == DType::fp32) {
    halves_to_floats(reinterpret_cast<const Half*>(source), reinterpret_cast<float*>(target),
                     count);
  } else if (from == DType::fp32 && to == DType::fp16) {
    floats_to_halves(reinterpret_cast<const float*>(source), reinterpret_cast<Half*>(target),
                     count);
  } else if (from == DType::bf16 && to == DType::fp32) {
    bf16s_to_floats(reinterpret_cast<const std::uint16_t*>(source),
                    reinterpret_cast<float*>(target), count);
  } else {
    convert_range(from, source, to, target, 0, count);
  }
}

double Tensor::at(std::int64_t index) const {
  if (index < 0 || index >= size_) fail("element {} is outside a tensor of {}", index, size_);
  double value = 0;
  convert_range(dtype_, data_, DType::fp64, reinterpret_cast<std::byte*>(&value), index, 1);
  return value;
}

}  // namespace milane

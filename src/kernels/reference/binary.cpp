#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>

#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"

namespace milane::kernels {
namespace {

/// `function` of each pair of elements of `x` and `y`, read as `T` and broadcast.
template <typename T, typename Function>
Results zip_elements(const Call& call, Function function) {
  using Result = decltype(function(T{}, T{}));
  const Tensor x = call.tensor("x").to(dtype_of<T>());
  const Tensor y = call.tensor("y").to(dtype_of<T>());
  Tensor result = Tensor::uninitialized(dtype_of<Result>(), call.shape());
  const T* left = x.values<T>().data();
  const T* right = y.values<T>().data();
  Result* out = result.mutable_values<Result>().data();
  for_each_broadcast(call.shape(), {x.shape(), y.shape()}, [=](std::int64_t i, Positions at) {
    out[i] = function(left[at[0]], right[at[1]]);
  });
  return {result};
}

/// Integers are widened, so that an overflow wraps when the result is narrowed again.
template <typename Function>
Results numeric_binary(const Call& call) {
  return is_float(call.tensor("x").dtype()) ? zip_elements<float>(call, Function{})
                                            : zip_elements<std::int64_t>(call, Function{});
}

template <typename Function>
Results logical_binary(const Call& call) {
  return zip_elements<bool>(call, Function{});
}

struct Maximum {
  auto operator()(auto x, auto y) const { return larger(x, y); }
};

struct Minimum {
  auto operator()(auto x, auto y) const { return smaller(x, y); }
};

// An integer divided by 0 gives 0, as in NumPy.

struct RealDivision {
  float operator()(float x, float y) const { return x / y; }
  std::int64_t operator()(std::int64_t x, std::int64_t y) const { return y == 0 ? 0 : x / y; }
};

struct FloorDivision {
  // In fp32, a quotient just below a whole number could round up to it.
  float operator()(float x, float y) const {
    return static_cast<float>(std::floor(double{x} / double{y}));
  }
  std::int64_t operator()(std::int64_t x, std::int64_t y) const {
    if (y == 0) return 0;
    return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
  }
};

/// The remainder has the sign of the divisor.
struct Modulo {
  float operator()(float x, float y) const {
    const float remainder = std::fmod(x, y);
    return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
  }
  std::int64_t operator()(std::int64_t x, std::int64_t y) const {
    return y == 0 ? 0 : x - FloorDivision{}(x, y) * y;
  }
};

struct Power {
  float operator()(float x, float y) const { return std::pow(x, y); }
  std::int64_t operator()(std::int64_t x, std::int64_t y) const {
    if (y < 0 && std::abs(x) != 1) return 0;
    std::uint64_t power = 1;
    auto square = static_cast<std::uint64_t>(x);
    for (std::int64_t bits = std::abs(y); bits != 0; bits /= 2, square *= square) {
      if (bits % 2 != 0) power *= square;
    }
    return static_cast<std::int64_t>(power);
  }
};

Results select_elements(const Call& call) {
  const Tensor& cond = call.tensor("cond");
  const Tensor& a = call.tensor("a");
  const Tensor& b = call.tensor("b");
  Tensor result = Tensor::uninitialized(call.dtype(), call.shape());
  const std::span<const bool> chosen = cond.values<bool>();
  const std::size_t width = bits_of(call.dtype()) / 8;
  for_each_broadcast(call.shape(), {cond.shape(), a.shape(), b.shape()},
                     [&](std::int64_t i, Positions at) {
                       const std::byte* source =
                           chosen[at[0]] ? &a.bytes()[at[1] * width] : &b.bytes()[at[2] * width];
                       std::memcpy(&result.mutable_bytes()[i * width], source, width);
                     });
  return {result};
}

}  // namespace

void add_binary(KernelTable& table) {
  table.add("add", numeric_binary<std::plus<>>);
  table.add("sub", numeric_binary<std::minus<>>);
  table.add("mul", numeric_binary<std::multiplies<>>);
  table.add("real_div", numeric_binary<RealDivision>);
  table.add("floor_div", numeric_binary<FloorDivision>);
  table.add("mod", numeric_binary<Modulo>);
  table.add("pow", numeric_binary<Power>);
  table.add("maximum", numeric_binary<Maximum>);
  table.add("minimum", numeric_binary<Minimum>);

  table.add("equal", numeric_binary<std::equal_to<>>);
  table.add("not_equal", numeric_binary<std::not_equal_to<>>);
  table.add("greater", numeric_binary<std::greater<>>);
  table.add("greater_equal", numeric_binary<std::greater_equal<>>);
  table.add("less", numeric_binary<std::less<>>);
  table.add("less_equal", numeric_binary<std::less_equal<>>);

  table.add("logical_and", logical_binary<std::logical_and<>>);
  table.add("logical_or", logical_binary<std::logical_or<>>);
  table.add("logical_xor", logical_binary<std::not_equal_to<>>);
  table.add("select", select_elements);
}

}  // namespace milane::kernels

#include <cmath>
#include <cstdint>

#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"

namespace milane::kernels {
namespace {

template <float (*function)(float)>
Results float_unary(const Call& call) {
  return map_elements(call, function);
}

/// Integers are widened, so that an overflow wraps when the result is narrowed again.
template <typename Function>
Results map_numbers(const Call& call, Function function) {
  return is_float(call.dtype()) ? map_elements<float>(call, function)
                                : map_elements<std::int64_t>(call, function);
}

/// A default epsilon has the dtype of `x`, in which it may be 0.
float unary_epsilon(const Call& call) {
  const Tensor& epsilon = call.tensor("epsilon");
  const bool given = call.op.find("epsilon") != nullptr;
  return static_cast<float>(epsilon.to(given ? DType::fp32 : call.dtype()).at(0));
}

void add_library_functions(KernelTable& table) {
  table.add("acos", float_unary<acosf>);
  table.add("asin", float_unary<asinf>);
  table.add("atan", float_unary<atanf>);
  table.add("atanh", float_unary<atanhf>);
  table.add("ceil", float_unary<ceilf>);
  table.add("cos", float_unary<cosf>);
  table.add("cosh", float_unary<coshf>);
  table.add("erf", float_unary<erff>);
  table.add("exp", float_unary<expf>);
  table.add("exp2", float_unary<exp2f>);
  table.add("floor", float_unary<floorf>);
  table.add("round", float_unary<nearbyintf>);  // Ties to even.
  table.add("sin", float_unary<sinf>);
  table.add("sinh", float_unary<sinhf>);
  table.add("sqrt", float_unary<sqrtf>);
  table.add("tan", float_unary<tanf>);
  table.add("tanh", float_unary<tanhf>);
}

}  // namespace

void add_unary(KernelTable& table) {
  add_library_functions(table);
  table.add("abs",
            [](const Call& call) { return map_numbers(call, [](auto x) { return std::abs(x); }); });
  table.add("sign", [](const Call& call) {
    return map_numbers(call, [](auto x) { return x > 0 ? 1 : x < 0 ? -1 : x; });
  });
  table.add("square",
            [](const Call& call) { return map_numbers(call, [](auto x) { return x * x; }); });
  table.add("threshold", [](const Call& call) {
    const double alpha = call.op.real("alpha");
    return map_numbers(call, [=]<typename T>(T x) { return larger(x, static_cast<T>(alpha)); });
  });
  table.add("clip", [](const Call& call) {
    const auto low = static_cast<float>(call.op.real("alpha"));
    const auto high = static_cast<float>(call.op.real("beta"));
    return map_elements(call, [=](float x) { return clipped(x, low, high); });
  });
  table.add("inverse", [](const Call& call) {
    const float epsilon = unary_epsilon(call);
    return map_elements(call, [=](float x) { return 1 / (x + epsilon); });
  });
  table.add("log", [](const Call& call) {
    const float epsilon = unary_epsilon(call);
    return map_elements(call, [=](float x) { return std::log(x + epsilon); });
  });
  table.add("rsqrt", [](const Call& call) {
    const float epsilon = unary_epsilon(call);
    return map_elements(call, [=](float x) { return 1 / std::sqrt(x + epsilon); });
  });
  table.add("logical_not",
            [](const Call& call) { return map_elements<bool>(call, [](bool x) { return !x; }); });
  // The caller converts each result to its type.
  table.add("cast", [](const Call& call) -> Results { return {call.tensor("x")}; });
}

}  // namespace milane::kernels

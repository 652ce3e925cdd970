#include "kernels/simd/operation.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/operation_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

/// Reads an operand vector by vector; a scalar is one vector, read again and again.
class Reader {
 public:
  explicit Reader(const Operand& operand)
      : data_(operand.scalar ? repeated_.data() : operand.data), mask_(operand.scalar ? 0 : -1) {
    if (operand.scalar) store(splat(*operand.data), repeated_.data());
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  const float* at(std::int64_t index) const { return data_ + (index & mask_); }

 private:
  std::array<float, kLanes> repeated_;
  const float* data_;
  std::int64_t mask_;
};

template <auto Function, class... Readers>
HWY_INLINE void map_readers(float* out, std::int64_t count, const Readers&... in) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(Function(load(in.at(i))...), out + i);
  if (i < count) store_first(Function(load_first(in.at(i), count - i)...), out + i, count - i);
}

template <Vector (*Function)(Vector)>
HWY_NOINLINE void unary(const Operand* in, float* out, std::int64_t count) {
  map_readers<Function>(out, count, Reader(in[0]));
}

template <Vector (*Function)(Vector, Vector)>
HWY_NOINLINE void binary(const Operand* in, float* out, std::int64_t count) {
  map_readers<Function>(out, count, Reader(in[0]), Reader(in[1]));
}

HWY_INLINE Vector identity(Vector x) { return x; }
HWY_INLINE Vector abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector ceil(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector rsqrt(Vector x) { return splat(1) / hn::Sqrt(x); }
HWY_INLINE Vector add(Vector a, Vector b) { return a + b; }
HWY_INLINE Vector subtract(Vector a, Vector b) { return a - b; }
HWY_INLINE Vector multiply(Vector a, Vector b) { return a * b; }
HWY_INLINE Vector divide(Vector a, Vector b) { return a / b; }
HWY_INLINE Vector less(Vector a, Vector b) { return hn::IfThenElseZero(a < b, splat(1)); }
HWY_INLINE Vector less_equal(Vector a, Vector b) { return hn::IfThenElseZero(a <= b, splat(1)); }
HWY_INLINE Vector equal(Vector a, Vector b) { return hn::IfThenElseZero(a == b, splat(1)); }
HWY_INLINE Vector not_equal(Vector a, Vector b) { return hn::IfThenZeroElse(a == b, splat(1)); }
HWY_INLINE Vector select(Vector condition, Vector a, Vector b) {
  return hn::IfThenElse(condition == zeros(), b, a);
}

HWY_INLINE auto bits(Vector x) { return hn::BitCast(kInts, x); }
HWY_INLINE auto wrapping(Vector x) { return hn::BitCast(hn::RebindToUnsigned<Floats>(), x); }
template <class Integers>
HWY_INLINE Vector carried(Integers integers) {
  return hn::BitCast(kFloats, integers);
}
HWY_INLINE Vector truth(hn::Mask<Ints> mask) {
  return hn::IfThenElseZero(hn::RebindMask(kFloats, mask), splat(1));
}

HWY_INLINE Vector from_integer(Vector x) { return hn::ConvertTo(kFloats, bits(x)); }
HWY_INLINE Vector to_integer(Vector x) {
  return carried(hn::ConvertTo(kInts, hn::IfThenZeroElse(hn::IsNaN(x), x)));
}
HWY_INLINE Vector add_integers(Vector a, Vector b) { return carried(wrapping(a) + wrapping(b)); }
HWY_INLINE Vector subtract_integers(Vector a, Vector b) {
  return carried(wrapping(a) - wrapping(b));
}
HWY_INLINE Vector multiply_integers(Vector a, Vector b) {
  return carried(wrapping(a) * wrapping(b));
}
HWY_INLINE Vector minimum_integers(Vector a, Vector b) {
  return carried(hn::Min(bits(a), bits(b)));
}
HWY_INLINE Vector maximum_integers(Vector a, Vector b) {
  return carried(hn::Max(bits(a), bits(b)));
}
HWY_INLINE Vector less_integers(Vector a, Vector b) { return truth(bits(a) < bits(b)); }
HWY_INLINE Vector equal_integers(Vector a, Vector b) { return truth(bits(a) == bits(b)); }

// For the functions whose whole range only the C library gets right.

void apply_circular(bool sine, const Reader& x, float* out, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = sine ? std::sin(*x.at(i)) : std::cos(*x.at(i));
}

void apply_power(const Reader& x, const Reader& y, float* out, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = std::pow(*x.at(i), *y.at(i));
}

}  // namespace

void apply_operation(Operation operation, const Operand* in, float* out, std::int64_t count) {
  // clang-format off
  switch (operation) {
    case Operation::identity: unary<identity>(in, out, count); break;
    case Operation::abs: unary<abs>(in, out, count); break;
    case Operation::floor: unary<floor>(in, out, count); break;
    case Operation::ceil: unary<ceil>(in, out, count); break;
    case Operation::sqrt: unary<sqrt>(in, out, count); break;
    case Operation::rsqrt: unary<rsqrt>(in, out, count); break;
    case Operation::exp: unary<exp>(in, out, count); break;
    case Operation::log: unary<log>(in, out, count); break;
    case Operation::tanh: unary<tanh>(in, out, count); break;
    case Operation::erf: unary<erf>(in, out, count); break;
    case Operation::sigmoid: unary<sigmoid>(in, out, count); break;
    case Operation::silu: unary<silu>(in, out, count); break;
    case Operation::gelu: unary<gelu>(in, out, count); break;
    case Operation::gelu_tanh: unary<gelu_tanh>(in, out, count); break;
    case Operation::round_to_half: unary<round_to_half>(in, out, count); break;
    case Operation::add: binary<add>(in, out, count); break;
    case Operation::subtract: binary<subtract>(in, out, count); break;
    case Operation::multiply: binary<multiply>(in, out, count); break;
    case Operation::divide: binary<divide>(in, out, count); break;
    case Operation::minimum: binary<minimum>(in, out, count); break;
    case Operation::maximum: binary<maximum>(in, out, count); break;
    case Operation::less: binary<less>(in, out, count); break;
    case Operation::less_equal: binary<less_equal>(in, out, count); break;
    case Operation::equal: binary<equal>(in, out, count); break;
    case Operation::not_equal: binary<not_equal>(in, out, count); break;
    case Operation::from_integer: unary<from_integer>(in, out, count); break;
    case Operation::to_integer: unary<to_integer>(in, out, count); break;
    case Operation::add_integers: binary<add_integers>(in, out, count); break;
    case Operation::subtract_integers: binary<subtract_integers>(in, out, count); break;
    case Operation::multiply_integers: binary<multiply_integers>(in, out, count); break;
    case Operation::minimum_integers: binary<minimum_integers>(in, out, count); break;
    case Operation::maximum_integers: binary<maximum_integers>(in, out, count); break;
    case Operation::less_integers: binary<less_integers>(in, out, count); break;
    case Operation::equal_integers: binary<equal_integers>(in, out, count); break;
    case Operation::select:
      map_readers<select>(out, count, Reader(in[0]), Reader(in[1]), Reader(in[2]));
      break;
    case Operation::sin: apply_circular(true, Reader(in[0]), out, count); break;
    case Operation::cos: apply_circular(false, Reader(in[0]), out, count); break;
    case Operation::power: apply_power(Reader(in[0]), Reader(in[1]), out, count); break;
  }
  // clang-format on
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(apply_operation);

void apply(Operation operation, const Operand* operands, float* out, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_operation)(operation, operands, out, count);
}

}  // namespace milane::kernels::simd
#endif

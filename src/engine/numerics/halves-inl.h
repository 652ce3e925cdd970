// The vector forms of rounding.h. Highway includes this file once for each target.
#if defined(MILANE_NUMERICS_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILANE_NUMERICS_HALVES_INL_H
#undef MILANE_NUMERICS_HALVES_INL_H
#else
#define MILANE_NUMERICS_HALVES_INL_H
#endif

#include "engine/numerics/rounding.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::engine::numerics::HWY_NAMESPACE {

// NOLINTNEXTLINE(*-using-namespace): the vector type and its loads and stores.
using namespace kernels::simd::HWY_NAMESPACE;

/// Leaves a NaN as it is.
template <class Tag>
HWY_INLINE hn::Vec<Tag> widen(Tag floats, const Half* from) {
  const hn::Rebind<hwy::float16_t, Tag> halves;
  // As words, since Highway 1.0.3 cannot load two halves on NEON.
  const auto words = hn::LoadU(hn::Rebind<std::uint16_t, Tag>(), &from->bits);
  const auto value = hn::PromoteTo(floats, hn::BitCast(halves, words));
  if constexpr (!kNativeHalves) {
    // With no instruction for it, Highway reads an infinity as 65536, and a NaN as more.
    const auto infinity = hn::Set(floats, kInfinity);
    const auto top = hn::Set(floats, 0x1p16F);
    const auto special = hn::IfThenElse(value == hn::Neg(top), hn::Neg(infinity), infinity);
    return hn::IfThenElse(hn::Abs(value) < top, value, special);
  }
  return value;
}

HWY_INLINE Vector read_vector(const Half* from) {
  const Vector value = widen(kFloats, from);
  return hn::IfThenElse(hn::IsNaN(value), splat(kInfinity), value);
}

HWY_INLINE hn::Vec<Ints> bits_of_vector(Vector value) { return hn::BitCast(kInts, value); }

/// As `round_result`.
HWY_INLINE void write_vector(Vector value, Half* to) {
  const auto constant = [](std::int32_t bits) { return hn::Set(kInts, bits); };
  const Vector magnitude = hn::IfThenZeroElse(hn::IsNaN(value), hn::Abs(value));
  const auto wide = hn::ShiftRight<13>(bits_of_vector(magnitude) + constant(0x1000));
  const auto normal = hn::Min(wide - constant(0x38000000 >> 13), constant(0x7C00));
  // The last bit of 0.5 is worth 2^-24, and a set bit below the 11 breaks the tie upwards.
  const Vector nudged = hn::BitCast(kFloats, hn::Or(hn::ShiftLeft<13>(wide), constant(0x100)));
  const auto subnormal = bits_of_vector(nudged + splat(0.5F)) - constant(0x3F000000);
  const auto rounded = hn::IfThenElse(normal < constant(0x400), subnormal, normal);
  const auto sign = hn::And(hn::ShiftRight<16>(bits_of_vector(value)), constant(0x8000));
  const auto half = hn::IfThenZeroElse(rounded == constant(0), hn::Or(rounded, sign));
  const hn::Rebind<std::uint16_t, Ints> words;
  hn::StoreU(hn::DemoteTo(words, half), words, reinterpret_cast<std::uint16_t*>(to));
}

HWY_INLINE float largest_lane(Vector value) { return hn::GetLane(hn::MaxOfLanes(kFloats, value)); }

}  // namespace milane::engine::numerics::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

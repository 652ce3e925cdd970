#include "engine/numerics/runs.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/numerics/runs_simd.cpp"
#include <hwy/foreach_target.h>

#include "engine/numerics/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::engine::numerics::HWY_NAMESPACE {
namespace {

/// The `count` values from `from`, and zeros in any other lanes.
HWY_INLINE Vector read_some(const Half* from, std::int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return read_vector(from);
  std::array<Half, kLanes> lanes{};
  std::copy_n(from, count, lanes.data());
  return read_vector(lanes.data());
}

/// Fills `to` with `make(index, count)`, which gives at least the next `count` values.
template <class Make>
HWY_INLINE void generate(std::span<Half> to, const Make& make) {
  const auto size = static_cast<std::int64_t>(to.size());
  std::int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) write_vector(make(i, kLanes), &to[i]);
  if (i == size) return;
  std::array<Half, kLanes> lanes;
  write_vector(make(i, size - i), lanes.data());
  std::copy_n(lanes.data(), size - i, &to[i]);
}

// fp32 has more than twice the bits of fp16, so its own rounding never decides a tie.
template <class Operation>
HWY_INLINE void combine_by(Run x, Run y, std::span<Half> to, const Operation& operation) {
  generate(to, [x, y, &operation](std::int64_t i, std::int64_t count) HWY_ATTR {
    return operation(x.data != nullptr ? read_some(x.data + i, count) : splat(x.number),
                     y.data != nullptr ? read_some(y.data + i, count) : splat(y.number));
  });
}

void combine_here(Binary operation, Run x, Run y, std::span<Half> to) {
  switch (operation) {
    case Binary::add:
      return combine_by(x, y, to, [](Vector a, Vector b) HWY_ATTR { return a + b; });
    case Binary::sub:
      return combine_by(x, y, to, [](Vector a, Vector b) HWY_ATTR { return a - b; });
    case Binary::mul:
      return combine_by(x, y, to, [](Vector a, Vector b) HWY_ATTR { return a * b; });
    case Binary::div:
      // Adding zero drops the sign of a zero.
      return combine_by(x, y, to, [](Vector a, Vector b) HWY_ATTR { return a / (b + zeros()); });
    case Binary::max:
      return combine_by(x, y, to, [](Vector a, Vector b) HWY_ATTR { return hn::Max(a, b); });
    case Binary::min:
      return combine_by(x, y, to, [](Vector a, Vector b) HWY_ATTR { return hn::Min(a, b); });
  }
}

void narrow_here(const float* from, std::span<Half> to) {
  generate(to, [from](std::int64_t i, std::int64_t count) HWY_ATTR {
    return count == kLanes ? load(from + i) : load_first(from + i, count);
  });
}

void admit_here(const Half* from, std::span<Half> to) {
  for (std::size_t i = 0; i < to.size(); ++i) {
    to[i].bits = (from[i].bits & 0x7FFF) > 0x7C00 ? std::uint16_t{0x7C00} : from[i].bits;
  }
}

float largest_here(std::span<const Half> values) {
  Vector most = splat(-kInfinity);
  std::size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) most = hn::Max(most, read_vector(&values[i]));
  float result = largest_lane(most);
  for (; i < values.size(); ++i) result = std::max(result, read(values[i]));
  return result;
}

// Enough groups of 8 for the compiler to vectorise across them.
constexpr std::int64_t kSumBlock = 128;

double sum_block(const std::array<float, kSumBlock>& terms, int lanes) {
  const auto add = [](float a, float b) { return round_wide(a + b); };
  std::array<float, kSumBlock / 8> eights;
  for (std::size_t i = 0; i < eights.size(); ++i) {
    const float* t = &terms[8 * i];
    eights[i] = add(add(add(add(t[0], t[1]), t[2]), add(add(t[3], t[4]), t[5])), add(t[6], t[7]));
  }
  double total = 0;
  for (std::size_t i = 0; i < eights.size(); i += 4) {
    const float* e = &eights[i];
    total += lanes == 8 ? (double{e[0]} + e[1]) + (double{e[2]} + e[3])
                        : add(add(add(e[0], e[1]), e[2]), e[3]);
  }
  return total;
}

float lane_sum_here(std::span<const Half> values, int lanes, Terms terms) {
  double total = 0;
  for (std::size_t start = 0; start < values.size(); start += kSumBlock) {
    const std::int64_t count = std::min<std::int64_t>(kSumBlock, values.size() - start);
    std::array<float, kSumBlock> block;
    for (std::int64_t i = 0; i < kSumBlock; i += kLanes) {
      const Vector value = i < count ? read_some(&values[start + i], count - i) : zeros();
      store(terms == Terms::magnitudes ? hn::Abs(value) : value, &block[i]);
    }
    if (terms == Terms::squares) {
      for (float& term : block) term = round_wide(term * term);
    }
    total += sum_block(block, lanes);
  }
  return std::isnan(total) ? 0 : round_wide(total);
}

}  // namespace
}  // namespace milane::engine::numerics::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::engine::numerics {

HWY_EXPORT(combine_here);
HWY_EXPORT(narrow_here);
HWY_EXPORT(admit_here);
HWY_EXPORT(largest_here);
HWY_EXPORT(lane_sum_here);

void combine(Binary operation, Run x, Run y, std::span<Half> to) {
  HWY_DYNAMIC_DISPATCH(combine_here)(operation, x, y, to);
}

void narrow(const float* from, std::span<Half> to) { HWY_DYNAMIC_DISPATCH(narrow_here)(from, to); }

void admit(const Half* from, std::span<Half> to) { HWY_DYNAMIC_DISPATCH(admit_here)(from, to); }

void look_up(const Half* table, const Half* from, std::span<Half> to) {
  MILANE_UNROLL
  for (Half& result : to) result = table[(from++)->bits];
}

float largest(std::span<const Half> values) { return HWY_DYNAMIC_DISPATCH(largest_here)(values); }

float lane_sum(std::span<const Half> values, int lanes, Terms terms) {
  return HWY_DYNAMIC_DISPATCH(lane_sum_here)(values, lanes, terms);
}

}  // namespace milane::engine::numerics
#endif

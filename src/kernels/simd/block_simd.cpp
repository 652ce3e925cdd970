#include "kernels/simd/block.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/block_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE float widened(float value) { return value; }
HWY_INLINE float widened(Half value) { return to_float(value); }
HWY_INLINE float widened(bool value) { return value ? 1 : 0; }

template <class T>
HWY_INLINE void load_row(const T* from, std::int64_t stride, std::int64_t count, float* to) {
  if (count < kLanes || (stride != 0 && stride != 1)) {
    for (std::int64_t i = 0; i < count; ++i) to[i] = widened(from[i * stride]);
    return;
  }
  // The last vector overlaps the one before it.
  const std::int64_t last = count - kLanes;
  if (stride == 0) {
    const Vector value = splat(widened(*from));
    for (std::int64_t i = 0; i < last; i += kLanes) store(value, to + i);
    store(value, to + last);
  } else {
    for (std::int64_t i = 0; i < last; i += kLanes) store(load_wide(from + i), to + i);
    store(load_wide(from + last), to + last);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Four elements from each of the lines `from`, `from + 4 * stride`..., one for each 128 bits.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_quads(D tag, const T* from, std::int64_t stride) {
  if constexpr (hn::MaxLanes(D()) > 4) {
    const hn::Half<D> half;
    const T* upper = from + hn::MaxLanes(half) * stride;
    return hn::Combine(tag, load_quads(half, upper, stride), load_quads(half, from, stride));
  } else if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Rebind<hwy::float16_t, D> halves;
    return hn::PromoteTo(tag, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  }
}

/// Transposes kLanes lines of four elements into four vectors. Shuffles stay within 128 bits,
/// where they are cheap on every target.
template <class T>
HWY_INLINE void transpose_strip(const T* from, std::int64_t stride, float* to,
                                std::int64_t to_stride) {
  const Vector a = load_quads(kFloats, from, stride);
  const Vector b = load_quads(kFloats, from + stride, stride);
  const Vector c = load_quads(kFloats, from + 2 * stride, stride);
  const Vector d = load_quads(kFloats, from + 3 * stride, stride);
  const Vector ac_low = hn::InterleaveLower(kFloats, a, c);
  const Vector bd_low = hn::InterleaveLower(kFloats, b, d);
  const Vector ac_high = hn::InterleaveUpper(kFloats, a, c);
  const Vector bd_high = hn::InterleaveUpper(kFloats, b, d);
  store(hn::InterleaveLower(kFloats, ac_low, bd_low), to);
  store(hn::InterleaveUpper(kFloats, ac_low, bd_low), to + to_stride);
  store(hn::InterleaveLower(kFloats, ac_high, bd_high), to + 2 * to_stride);
  store(hn::InterleaveUpper(kFloats, ac_high, bd_high), to + 3 * to_stride);
}

/// For a source whose columns are contiguous. Strips at the edges overlap their neighbours.
template <class T>
void transpose(const T* from, std::int64_t stride, std::int64_t rows, std::int64_t columns,
               float* to, std::int64_t to_stride) {
  // A band's output lines stay in level 1 until they are full.
  constexpr std::int64_t kBand = 128;
  for (std::int64_t band = 0; band < rows; band += kBand) {
    for (std::int64_t j = 0; j < columns; j += kLanes) {
      const std::int64_t column = std::min(j, columns - kLanes);
      for (std::int64_t i = band; i < std::min(rows, band + kBand); i += 4) {
        const std::int64_t row = std::min(i, rows - 4);
        transpose_strip(from + column * stride + row, stride, to + row * to_stride + column,
                        to_stride);
      }
    }
  }
}
#endif

template <class T>
void load_typed(const Strided& source, std::int64_t rows, std::int64_t columns, float* to,
                std::int64_t to_stride) {
  const auto* from = static_cast<const T*>(source.data);
  const std::int64_t row_stride = source.row_stride;
  const std::int64_t column_stride = source.column_stride;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<T, float> || (std::is_same_v<T, Half> && kNativeHalves)) {
    if (row_stride == 1 && column_stride > 1 && rows >= 4 && columns >= kLanes) {
      transpose(from, column_stride, rows, columns, to, to_stride);
      return;
    }
  }
#endif
  if (column_stride == 1 && columns == kPanelWidth) {
    for (; rows > 0; --rows, from += row_stride, to += to_stride) {
      MILANE_UNROLL for (std::int64_t i = 0; i < kPanelWidth; i += kLanes) {
        store(load_wide(from + i), to + i);
      }
    }
  }
  for (; rows > 0; --rows, from += row_stride, to += to_stride) {
    load_row(from, column_stride, columns, to);
  }
}

void load_any(const Strided& from, std::int64_t rows, std::int64_t columns, float* to,
              std::int64_t to_stride) {
  const std::int64_t run = from.column_stride == 1 ? columns : 1;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; column += run) {
      convert(from.dtype, static_cast<const std::byte*>(from.at(row, column).data), DType::fp32,
              reinterpret_cast<std::byte*>(to + row * to_stride + column), run);
    }
  }
}

}  // namespace

void block_load(const Strided& from, std::int64_t rows, std::int64_t columns, float* to,
                std::int64_t to_stride) {
  const auto function = from.dtype == DType::fp32      ? load_typed<float>
                        : from.dtype == DType::fp16    ? load_typed<Half>
                        : from.dtype == DType::boolean ? load_typed<bool>
                                                       : load_any;
  function(from, rows, columns, to, to_stride);
}

void block_load_panels(const Strided& from, std::int64_t rows, std::int64_t columns, float* to) {
  for (std::int64_t column = 0; column < columns; column += kPanelWidth) {
    const std::int64_t width = std::min(kPanelWidth, columns - column);
    if (width < kPanelWidth) std::fill_n(to, rows * kPanelWidth, 0.0F);
    block_load(from.at(0, column), rows, width, to, kPanelWidth);
    to += rows * kPanelWidth;
  }
}

void block_store_row(const float* from, std::int64_t count, DType dtype, void* to) {
  std::int64_t i = 0;
  if (dtype == DType::boolean) {
    for (; i < count; ++i) static_cast<bool*>(to)[i] = from[i] != 0;
    return;
  }
  if (kNativeHalves && dtype == DType::fp16) {
    for (; i + kLanes <= count; i += kLanes) {
      hn::StoreU(hn::DemoteTo(kHalves, load(from + i)), kHalves,
                 static_cast<hwy::float16_t*>(to) + i);
    }
  }
  if (i < count) {
    convert(DType::fp32, reinterpret_cast<const std::byte*>(from + i), dtype,
            static_cast<std::byte*>(to) + i * sizeof(Half), count - i);
  }
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(block_load);
HWY_EXPORT(block_load_panels);
HWY_EXPORT(block_store_row);

void load_block(const Strided& from, std::int64_t rows, std::int64_t columns, float* to,
                std::int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(block_load)(from, rows, columns, to, to_stride);
}

void load_panels(const Strided& from, std::int64_t rows, std::int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(block_load_panels)(from, rows, columns, to);
}

void store_row(const float* from, std::int64_t count, DType dtype, void* to) {
  HWY_DYNAMIC_DISPATCH(block_store_row)(from, count, dtype, to);
}

}  // namespace milane::kernels::simd
#endif

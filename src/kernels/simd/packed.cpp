#include "kernels/simd/packed.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "base/fail.h"
#include "base/file.h"
#include "base/numbers.h"
#include "kernels/simd/block.h"

namespace milane::kernels::simd {
namespace {

bool holds_only_bf16(std::span<const float> values) {
  // Looks at a page's worth at a time: any other tensor shows itself at once.
  for (std::size_t start = 0; start < values.size(); start += 1024) {
    std::uint32_t bits = 0;
    const std::size_t end = std::min(values.size(), start + 1024);
    for (std::size_t i = start; i < end; ++i) bits |= std::bit_cast<std::uint32_t>(values[i]);
    if ((bits & 0xFFFFU) != 0) return false;
  }
  return true;
}

Encoding encoding_for(const Tensor& data) {
  switch (data.dtype()) {
    case DType::fp32:
      return holds_only_bf16(data.values<float>()) ? Encoding::bf16 : Encoding::fp32;
    case DType::fp16:
      return Encoding::fp16;
    case DType::bf16:
      return Encoding::bf16;
    case DType::int8:
    case DType::uint8:
      return Encoding::int8;
    case DType::int4:
    case DType::uint4:
      return Encoding::int4;
    default:
      fail("weights of type {} cannot be packed", name_of(data.dtype()));
  }
}

std::int64_t code_bytes(Encoding encoding, std::int64_t rows, std::int64_t width) {
  if (encoding == Encoding::int4) return ceil_div(rows, 2) * width;
  return rows * width * (encoding == Encoding::fp32 ? 4 : encoding == Encoding::int8 ? 1 : 2);
}

}  // namespace

/// Fills the panels of a matrix whose memory is allocated.
class PackedMatrix::Packer {
 public:
  Packer(const PackedMatrix& matrix, const Tensor& data, const WeightLayout& layout,
         const std::optional<WeightScales>& scales)
      : matrix_(matrix), data_(data), layout_(layout), scales_(scales) {}

  void fill(std::int64_t index) const {
    const std::int64_t width = matrix_.width_;
    const std::int64_t which = index / matrix_.panels_;
    const std::int64_t column = index % matrix_.panels_ * width;
    const Part part{which * layout_.matrix_stride + column * layout_.column_stride,
                    which * layout_.columns + column, std::min(width, layout_.columns - column)};
    std::byte* to = matrix_.memory_.get() + index * matrix_.panel_bytes_;
    if (part.columns < width || matrix_.encoding() == Encoding::int4) {
      std::memset(to, 0, matrix_.panel_bytes_);
    }
    if (scales_) {
      fill_blocks(part, to);
    } else if (matrix_.encoding() == Encoding::fp32) {
      fill_floats(part, reinterpret_cast<float*>(to));
    } else if (data_.dtype() == DType::fp32) {
      fill_codes<std::uint32_t, std::uint16_t>(part, 0, matrix_.depth_, to, 16, 0);
    } else {
      fill_codes<std::uint16_t, std::uint16_t>(part, 0, matrix_.depth_, to, 0, 0);
    }
  }

 private:
  struct Part {
    std::int64_t offset;
    std::int64_t first_column;
    std::int64_t columns;
  };

  void fill_floats(const Part& part, float* to) const {
    const std::int64_t width = matrix_.width_;
    const std::int64_t taps = layout_.taps;
    const Strided from =
        Strided{data_.bytes().data(), layout_.channel_stride, layout_.column_stride}.moved(
            part.offset);
    if (taps == 1 || layout_.channel_stride != taps) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        load_block(from.moved(tap), layout_.channels, part.columns,
                   to + tap * layout_.channels * width, width);
      }
      return;
    }
    // One transposition of contiguous columns, then whole rows change places.
    float* rows = scratch(Scratch::task, matrix_.depth_ * width);
    load_block({from.data, 1, layout_.column_stride}, matrix_.depth_, part.columns, rows, width);
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      load_block({rows + tap * width, taps * width}, layout_.channels, part.columns,
                 to + tap * layout_.channels * width, width);
    }
  }

  /// Calls `put(row - first, column, offset)` for rows [first, first + depth), in an order that
  /// keeps both sides in level 1.
  template <class Put>
  void for_each_element(const Part& part, std::int64_t first, std::int64_t depth,
                        const Put& put) const {
    const std::int64_t stride = layout_.channel_stride;
    for (std::int64_t row = 0; row < depth;) {
      const std::int64_t channel = (first + row) % layout_.channels;
      const std::int64_t run =
          std::min({std::int64_t{64}, depth - row, layout_.channels - channel});
      std::int64_t offset = part.offset + channel * stride + (first + row) / layout_.channels;
      for (std::int64_t column = 0; column < part.columns; ++column) {
        for (std::int64_t i = 0; i < run; ++i) put(row + i, column, offset + i * stride);
        offset += layout_.column_stride;
      }
      row += run;
    }
  }

  template <class From, class To>
  void fill_codes(const Part& part, std::int64_t first, std::int64_t depth, std::byte* target,
                  int shift, To flip) const {
    const auto* from = reinterpret_cast<const From*>(data_.bytes().data());
    auto* to = reinterpret_cast<To*>(target);
    for_each_element(part, first, depth,
                     [=, width = matrix_.width_](auto row, auto column, auto at) {
                       to[row * width + column] = static_cast<To>((from[at] >> shift) ^ flip);
                     });
  }

  void fill_nibbles(const Part& part, std::int64_t first, std::int64_t depth, std::byte* to) const {
    const std::byte* from = data_.bytes().data();
    const std::byte flip{static_cast<std::uint8_t>(data_.dtype() == DType::int4 ? 8 : 0)};
    for_each_element(
        part, first, depth, [=, width = matrix_.width_](auto row, auto column, auto at) {
          const std::byte code = ((from[at >> 1] >> ((at & 1) * 4)) & std::byte{15}) ^ flip;
          to[(row >> 1) * width + column] |= code << ((row & 1) * 4);
        });
  }

  void fill_blocks(const Part& part, std::byte* to) const {
    const EncodedPanel& format = matrix_.first_;
    const std::int64_t width = matrix_.width_;
    const std::int64_t blocks = scales_->scales.dim(1);
    const std::int64_t sharing = layout_.matrices * layout_.columns / scales_->scales.dim(0);
    const float* scales = scales_->scales.values<float>().data();
    const float* zeros = scales_->zeros ? scales_->zeros->values<float>().data() : nullptr;
    // Flipping a code's top bit moves it between signed and unsigned, and its zero point with it.
    const float moved = data_.dtype() == DType::uint8 ? -128 : data_.dtype() == DType::int4 ? 8 : 0;
    for (std::int64_t block = 0; block < blocks; ++block, to += format.block_bytes) {
      auto* header = reinterpret_cast<float*>(to);
      for (std::int64_t column = 0; column < part.columns; ++column) {
        const std::int64_t at = (part.first_column + column) / sharing * blocks + block;
        header[column] = scales[at];
        if (format.has_zeros) header[width + column] = (zeros != nullptr ? zeros[at] : 0) + moved;
      }
      auto* codes = reinterpret_cast<std::byte*>(header + (format.has_zeros ? 2 : 1) * width);
      const std::int64_t first = block * format.block_depth;
      if (format.encoding == Encoding::int4) {
        fill_nibbles(part, first, format.block_depth, codes);
      } else {
        fill_codes<std::uint8_t, std::uint8_t>(part, first, format.block_depth, codes, 0,
                                               data_.dtype() == DType::uint8 ? 128 : 0);
      }
    }
  }

  const PackedMatrix& matrix_;
  const Tensor& data_;
  const WeightLayout& layout_;
  const std::optional<WeightScales>& scales_;
};

PackedMatrix::PackedMatrix(const Tensor& data, const WeightLayout& layout,
                           const std::optional<WeightScales>& scales, Slabs& slabs,
                           ThreadPool& pool)
    : depth_(layout.channels * layout.taps),
      columns_(layout.columns),
      width_(panel_width()),
      panels_(ceil_div(columns_, width_)) {
  const std::int64_t blocks = scales ? scales->scales.dim(1) : 1;
  first_.encoding = encoding_for(data);
  first_.has_zeros = scales && (scales->zeros || is_unsigned(data.dtype()));
  first_.block_depth = depth_ / blocks;
  const std::int64_t header_rows = (scales ? 1 : 0) + (first_.has_zeros ? 1 : 0);
  first_.block_bytes = round_up(code_bytes(Encoding::fp32, header_rows, width_) +
                                    code_bytes(first_.encoding, first_.block_depth, width_),
                                sizeof(float));
  panel_bytes_ = round_up(blocks * first_.block_bytes, kCacheLine);
  const std::int64_t count = layout.matrices * panels_;
  memory_ = slabs.allocate(checked_multiply(count, panel_bytes_));
  first_.data = memory_.get();

  // A few megabytes at a time, dropping the mapped pages behind, so that a large matrix is not
  // in memory twice.
  const Packer packer(*this, data, layout, scales);
  const std::int64_t batch = std::max<std::int64_t>(pool.size(), (8 << 20) / panel_bytes_);
  for (std::int64_t start = 0; start < count; start += batch) {
    pool.run_ranges(std::min(batch, count - start), ceil_div(256 << 10, panel_bytes_),
                    [&](std::int64_t begin, std::int64_t end) {
                      for (std::int64_t i = begin; i < end; ++i) packer.fill(start + i);
                    });
    release_pages(data);
  }
}

EncodedPanel PackedMatrix::panel(std::int64_t matrix, std::int64_t column) const {
  EncodedPanel result = first_;
  result.data += (matrix * panels_ + column / width_) * panel_bytes_;
  return result;
}

Prefetch PackedMatrix::region(std::int64_t matrix, std::int64_t column, std::int64_t first,
                              std::int64_t depth) const {
  return {panel(matrix, column).data + panel_bytes_ * first / depth_,
          ceil_div(panel_bytes_ * depth / depth_, kCacheLine)};
}

const float* PackedMatrix::floats(std::int64_t matrix, std::int64_t column, std::int64_t first,
                                  std::int64_t depth, float* buffer) const {
  const EncodedPanel stored = panel(matrix, column);
  if (stored.encoding == Encoding::fp32) {
    return reinterpret_cast<const float*>(stored.data) + first * width_;
  }
  decode_panel(stored, first, depth, buffer);
  return buffer;
}

void PackedMatrix::read_column(std::int64_t column, float* out) const {
  const float* rows = floats(0, column, 0, depth_, scratch(Scratch::task, depth_ * width_));
  load_block({rows + column % width_, 0, width_}, 1, depth_, out, 0);
}

}  // namespace milane::kernels::simd

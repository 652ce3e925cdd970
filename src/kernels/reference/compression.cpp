// Quantization, and the unpacking of compressed weights. A weight can hold 10^8 elements, so these
// kernels go through it a chunk at a time, and make no wider copy of it.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>
#include <vector>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strided.h"

namespace milane::kernels {
namespace {

// A tensor cut into equal blocks, `blocks[axis]` of them along each axis.
class BlockGrid {
 public:
  BlockGrid(Shape shape, Shape blocks) : shape_(std::move(shape)), blocks_(std::move(blocks)) {
    // The axes after the last one that is cut lie within a block, and lengthen its runs.
    while (!blocks_.empty() && runs_a_row_ == 1) {
      runs_a_row_ = blocks_.back();
      run_ *= shape_.back() / runs_a_row_;
      shape_.pop_back();
      blocks_.pop_back();
    }
  }

  // Calls `visit(first, last, block)` for each stretch of the flat range [begin, end) that lies in
  // one block. `first` and `last` count from `begin`.
  template <typename Visit>
  void for_each_run(std::int64_t begin, std::int64_t end, const Visit& visit) const {
    const std::int64_t row_length = run_ * runs_a_row_;
    for (std::int64_t at = begin; at < end;) {
      const std::int64_t row = at / row_length;
      const std::int64_t row_end = std::min(end, (row + 1) * row_length);
      std::int64_t block = first_block(row) + at % row_length / run_;
      for (std::int64_t next = at - at % run_ + run_; at < row_end; next += run_) {
        const std::int64_t stop = std::min(next, row_end);
        visit(at - begin, stop - begin, block++);
        at = stop;
      }
    }
  }

 private:
  std::int64_t first_block(std::int64_t row) const {
    std::int64_t block = 0;
    std::int64_t stride = runs_a_row_;
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      block += row % shape_[axis] / (shape_[axis] / blocks_[axis]) * stride;
      row /= shape_[axis];
      stride *= blocks_[axis];
    }
    return block;
  }

  Shape shape_;  // Of the axes that count the rows.
  Shape blocks_;
  std::int64_t run_ = 1;
  std::int64_t runs_a_row_ = 1;
};

// Stays in the first-level cache as fp32, and starts on a byte whatever the dtype.
constexpr std::int64_t kUnpackChunk = 4096;

// Calls `use(values, begin, end)` for each chunk of `data`, converted to `T`.
template <typename T, typename Use>
void for_each_chunk(const Tensor& data, const Use& use) {
  std::vector<T> values(kUnpackChunk);
  for (std::int64_t begin = 0; begin < data.size(); begin += kUnpackChunk) {
    const std::int64_t end = std::min(begin + kUnpackChunk, data.size());
    convert(data.dtype(), &data.bytes()[begin / 8 * bits_of(data.dtype())], dtype_of<T>(),
            reinterpret_cast<std::byte*>(values.data()), end - begin);
    use(values.data(), begin, end);
  }
}

// A parameter for each block. One that is absent is zero, and a single one serves them all.
Tensor per_block(const Call& call, std::string_view parameter, const Shape& blocks) {
  if (!call.has(parameter)) return {DType::fp32, blocks};
  const Tensor given = call.floats(parameter);
  return given.size() == 1 ? Tensor::full(DType::fp32, blocks, given.at(0)) : given;
}

// `rule(value, scale, offset)` of each element of `data`, with its block's parameters.
template <typename Rule>
Tensor map_blocks(const Call& call, const Tensor& data, const Shape& blocks, const Rule& rule) {
  const DType dtype = call.types.back().dtype;
  Tensor y = Tensor::uninitialized(dtype, data.shape());
  if (y.size() == 0) return y;
  const Tensor scales = per_block(call, "scale", blocks);
  const Tensor offsets = per_block(call, call.has("offset") ? "offset" : "zero_point", blocks);
  const float* scale_of = scales.values<float>().data();
  const float* offset_of = offsets.values<float>().data();
  const BlockGrid grid(data.shape(), blocks);
  for_each_chunk<float>(data, [&](float* values, std::int64_t begin, std::int64_t end) {
    grid.for_each_run(begin, end, [&](std::int64_t first, std::int64_t last, std::int64_t block) {
      const float scale = scale_of[block];
      const float offset = offset_of[block];
      for (std::int64_t i = first; i < last; ++i) values[i] = rule(values[i], scale, offset);
    });
    convert(DType::fp32, reinterpret_cast<const std::byte*>(values), dtype,
            &y.mutable_bytes()[begin / 8 * bits_of(dtype)], end - begin);
  });
  return y;
}

Tensor shift_and_scale(const Call& call, const Tensor& data, const Shape& blocks) {
  return map_blocks(call, data, blocks, [](float value, float scale, float offset) {
    return (value - offset) * scale;
  });
}

// A block for each place on the op's axis, or one in all.
Shape blocks_along_axis(const Call& call) {
  Shape blocks(call.shape().size(), 1);
  if (call.has("axis")) {
    const int axis = normalize_axis(call.op.integer("axis"), blocks.size());
    blocks[axis] = call.shape()[axis];
  }
  return blocks;
}

// Ties round to even, and the conversion to the result's type saturates.
Results quantize_kernel(const Call& call) {
  return {map_blocks(call, call.tensor("input"), blocks_along_axis(call),
                     [](float value, float scale, float zero_point) {
                       return std::nearbyint(value / scale) + zero_point;
                     })};
}

// Calls `use` with an unsigned integer as wide as `dtype`, to move elements as their bits.
template <typename Use>
void with_word_of(DType dtype, const Use& use) {
  switch (bits_of(dtype)) {
    case 8:
      return use(std::uint8_t{});
    case 16:
      return use(std::uint16_t{});
    default:
      return use(std::uint32_t{});
  }
}

template <typename Word>
void move_word(const std::byte* source, std::int64_t from, std::byte* target, std::int64_t to) {
  std::memcpy(target + to * sizeof(Word), source + from * sizeof(Word), sizeof(Word));
}

// [indices..., vector] from `lut`, which is [blocks..., entries, vector].
Tensor look_up_vectors(const Tensor& indices, const Tensor& lut) {
  const std::int64_t entries = lut.dim(-2);
  const std::int64_t vector = lut.dim(-1);
  Tensor y = Tensor::uninitialized(lut.dtype(), {indices.size(), vector});
  const BlockGrid grid(indices.shape(), Shape(lut.shape().begin(), lut.shape().end() - 2));
  const std::byte* source = lut.bytes().data();
  std::byte* target = y.mutable_bytes().data();
  with_word_of(lut.dtype(), [&]<typename Word>(Word) {
    for_each_chunk<std::uint8_t>(indices, [&](const auto* keys, std::int64_t begin,
                                              std::int64_t end) {
      grid.for_each_run(begin, end, [=](std::int64_t first, std::int64_t last, std::int64_t block) {
        for (std::int64_t v = 0; v < vector; ++v) {
          for (std::int64_t i = first; i < last; ++i) {
            move_word<Word>(source, (block * entries + keys[i]) * vector + v, target,
                            (begin + i) * vector + v);
          }
        }
      });
    });
  });
  return y;
}

int vector_axis_of(const Call& call) {
  return normalize_axis(call.op.integer("vector_axis"), call.shape().size());
}

Tensor depalettize(const Call& call, const Tensor& indices) {
  const Tensor& lut = call.tensor("lut");
  const Tensor vectors = look_up_vectors(indices, lut);
  if (lut.dim(-1) == 1) return vectors.reshaped(call.shape());
  const int cut = vector_axis_of(call) + 1;
  const auto split =
      StridedView::whole({product(indices.shape(), 0, cut),
                          product(indices.shape(), cut, indices.rank()), lut.dim(-1)});
  return read_strided(vectors, split.permuted({0, 2, 1}), call.shape());
}

// iOS16 gives the indices as packed bytes, for one table of scalars.
Results lut_to_dense_kernel(const Call& call) {
  const Tensor& indices = call.tensor("indices");
  if (!call.has("shape")) return {depalettize(call, indices)};
  const Tensor& lut = call.tensor("lut");
  const int bits = std::countr_zero(static_cast<std::uint64_t>(lut.size()));
  const Tensor keys =
      Tensor::view(*parse_dtype(fmt::format("uint{}", bits)), {element_count(call.shape())},
                   indices.bytes().data(), indices.owner());
  return {look_up_vectors(keys, lut.reshaped({1, lut.size(), 1})).reshaped(call.shape())};
}

// Calls `visit(place, ordinal)` for each set bit among the first `size` of `mask`. Throws unless
// there are `count`.
template <typename Visit>
void for_each_set_bit(const Tensor& mask, std::int64_t size, std::int64_t count,
                      const Visit& visit) {
  const std::span<const std::byte> bytes = mask.bytes();
  std::int64_t ordinal = 0;
  for (std::int64_t first = 0; first < size; first += 8) {
    unsigned bits = std::to_integer<unsigned>(bytes[first / 8]);
    if (size - first < 8) bits &= (1U << (size - first)) - 1;
    for (; bits != 0; bits &= bits - 1, ++ordinal) {
      if (ordinal < count) visit(first + std::countr_zero(bits), ordinal);
    }
  }
  if (ordinal != count) fail("the mask has {} bits set, but there are {} values", ordinal, count);
}

// Values under eight bits come back as bytes.
Tensor spread_by_mask(const Tensor& mask, const Shape& shape, Tensor values) {
  if (bits_of(values.dtype()) < 8) {
    values = values.to(is_unsigned(values.dtype()) ? DType::uint8 : DType::int8);
  }
  Tensor dense(values.dtype(), shape);
  with_word_of(dense.dtype(), [&]<typename Word>(Word) {
    for_each_set_bit(
        mask, dense.size(), values.size(), [&](std::int64_t place, std::int64_t ordinal) {
          move_word<Word>(values.bytes().data(), ordinal, dense.mutable_bytes().data(), place);
        });
  });
  return dense;
}

// The two results of a sparse op: the mask, and the elements of `dense` that it marks.
Results picked_by_mask(const Call& call, const Tensor& mask, const Tensor& dense) {
  Tensor values = Tensor::uninitialized(dense.dtype(), call.shape(1));
  with_word_of(dense.dtype(), [&]<typename Word>(Word) {
    for_each_set_bit(
        mask, dense.size(), values.size(), [&](std::int64_t place, std::int64_t ordinal) {
          move_word<Word>(dense.bytes().data(), place, values.mutable_bytes().data(), ordinal);
        });
  });
  return {mask, values};
}

Results sparse_blockwise_kernel(const Call& call) {
  const Tensor& mask = call.tensor("data_mask");
  const Tensor data = spread_by_mask(mask, mask.shape(), call.tensor("nonzero_data"));
  return picked_by_mask(call, mask, shift_and_scale(call, data, call.tensor("scale").shape()));
}

Results lut_to_sparse_kernel(const Call& call) {
  Tensor mask = call.tensor("indices_mask");
  const Tensor dense =
      depalettize(call, spread_by_mask(mask, mask.shape(), call.tensor("indices_nonzero_data")));
  if (const std::int64_t vector = call.tensor("lut").dim(-1); vector != 1) {
    const auto view = StridedView::whole(mask.shape()).repeated(vector_axis_of(call) + 1, vector);
    mask = read_strided(mask.to(DType::uint8), view, dense.shape()).to(DType::uint1);
  }
  return picked_by_mask(call, mask, dense);
}

}  // namespace

void add_compression(KernelTable& table) {
  table.add("quantize", quantize_kernel);
  table.add("dequantize", [](const Call& call) -> Results {
    return {shift_and_scale(call, call.tensor("input"), blocks_along_axis(call))};
  });
  table.add("constexpr_affine_dequantize", [](const Call& call) -> Results {
    return {shift_and_scale(call, call.tensor("quantized_data"), blocks_along_axis(call))};
  });
  table.add("constexpr_blockwise_shift_scale", [](const Call& call) -> Results {
    return {shift_and_scale(call, call.tensor("data"), call.tensor("scale").shape())};
  });
  table.add("constexpr_cast",
            [](const Call& call) -> Results { return {call.floats("source_val")}; });
  table.add("constexpr_lut_to_dense", lut_to_dense_kernel);
  table.add("constexpr_sparse_to_dense", [](const Call& call) -> Results {
    return {spread_by_mask(call.tensor("mask"), call.shape(), call.tensor("nonzero_data"))};
  });
  table.add("constexpr_sparse_blockwise_shift_scale", sparse_blockwise_kernel);
  table.add("constexpr_lut_to_sparse", lut_to_sparse_kernel);
}

}  // namespace milane::kernels

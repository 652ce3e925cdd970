#include <numeric>

#include "base/fail.h"
#include "base/shape.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strided.h"
#include "kernels/regridding.h"
#include "mil/slicing.h"

namespace milane::kernels {
namespace {

Results reshape_kernel(const Call& call) { return {call.tensor("x").reshaped(call.shape())}; }

// Reshapes `x` to `split`, transposes that by `perm`, and reshapes the result.
Results shuffle_axes(const Call& call, const Shape& split, const Shape& perm) {
  return {read_strided(call.tensor("x"), StridedView::whole(split).permuted(perm), call.shape())};
}

Results transpose_kernel(const Call& call) {
  return shuffle_axes(call, call.tensor("x").shape(), mil::permutation(call.op));
}

Results block_shuffle_kernel(const Call& call) {
  const Shuffle shuffle = *block_shuffle(call.op, call.tensor("x").shape(), call.shape());
  return shuffle_axes(call, shuffle.split, shuffle.permutation);
}

// Where `images` lie in `framed`, given [top, bottom, left, right] margins.
StridedView inside_margins(const Shape& framed, const Shape& images, const Shape& margins) {
  return StridedView::whole(framed)
      .sliced(2, {margins[0], 1, images[2]})
      .sliced(3, {margins[2], 1, images[3]});
}

// The batch is ordered (row in block, column in block, image).
Results space_to_batch_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Shape& y = call.shape();
  const Shape block = call.op.integers("block_shape");
  Tensor padded(x.dtype(), {x.dim(0), x.dim(1), y[2] * block[0], y[3] * block[1]});
  copy_strided(x, StridedView::whole(x.shape()), padded,
               inside_margins(padded.shape(), x.shape(), call.op.integers("paddings")));
  const auto split = StridedView::whole({x.dim(0), x.dim(1), y[2], block[0], y[3], block[1]});
  return {read_strided(padded, split.permuted({3, 5, 0, 1, 2, 4}), y)};
}

Results batch_to_space_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Shape& y = call.shape();
  const Shape block = call.op.integers("block_shape");
  const auto split = StridedView::whole({block[0], block[1], y[0], y[1], x.dim(2), x.dim(3)});
  const Tensor uncropped = read_strided(x, split.permuted({2, 3, 4, 0, 5, 1}),
                                        {y[0], y[1], x.dim(2) * block[0], x.dim(3) * block[1]});
  return {
      read_strided(uncropped, inside_margins(uncropped.shape(), y, call.op.integers("crops")), y)};
}

Results slice_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  return {read_strided(x, StridedView::of(x.shape(), *mil::resolve_slice(call.op)), call.shape())};
}

Results slice_update_kernel(const Call& call) {
  Tensor y = call.tensor("x").clone();
  const auto slice = StridedView::of(y.shape(), *mil::resolve_slice(call.op));
  copy_strided(call.tensor("update"), StridedView::whole(slice.shape), y, slice);
  return {y};
}

Results reverse_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  Shape axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (call.has("axes")) axes = call.op.integers("axes");
  auto view = StridedView::whole(x.shape());
  for (const std::int64_t axis : axes) {
    view = view.sliced(normalize_axis(axis, x.rank()), {x.dim(axis) - 1, -1, x.dim(axis)});
  }
  return {read_strided(x, view, x.shape())};
}

Results reverse_sequence_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  const int sequence = normalize_axis(call.op.integer("seq_axis"), x.rank());
  const int batch = normalize_axis(call.op.integer("batch_axis"), x.rank());
  const Shape lengths = call.op.integers("lengths");
  Tensor y = x.clone();
  for (std::int64_t b = 0; b < std::ssize(lengths); ++b) {
    const std::int64_t length = lengths[b];
    if (length < 0 || length > x.dim(sequence)) {
      fail("'lengths' holds {}, but the sequences have length {}", length, x.dim(sequence));
    }
    const auto one = StridedView::whole(x.shape()).sliced(batch, {b, 1, 1});
    copy_strided(x, one.sliced(sequence, {length - 1, -1, length}), y,
                 one.sliced(sequence, {0, 1, length}));
  }
  return {y};
}

Results sliding_windows_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  const int axis = normalize_axis(call.op.integer("axis"), x.rank());
  StridedView windows{call.shape(), strides_of(x.shape())};
  const std::int64_t step = windows.strides[axis] * call.op.integer("stride");
  windows.strides.insert(windows.strides.begin() + axis, step);
  return {read_strided(x, windows, call.shape())};
}

}  // namespace

void add_tensor_transformations(KernelTable& table) {
  for (const char* op : {"reshape", "reshape_like", "expand_dims", "squeeze", "flatten2d"}) {
    table.add(op, reshape_kernel);
  }
  for (const char* op : {"slice_by_index", "slice_by_size", "crop"}) table.add(op, slice_kernel);
  table.add("slice_update", slice_update_kernel);
  table.add("transpose", transpose_kernel);
  table.add("reverse", reverse_kernel);
  table.add("reverse_sequence", reverse_sequence_kernel);
  table.add("sliding_windows", sliding_windows_kernel);
  for (const char* kind :
       {"depth_to_space", "space_to_depth", "pixel_shuffle", "pixel_unshuffle"}) {
    table.add(kind, block_shuffle_kernel);
  }
  table.add("space_to_batch", space_to_batch_kernel);
  table.add("batch_to_space", batch_to_space_kernel);
}

}  // namespace milane::kernels

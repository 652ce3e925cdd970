#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "base/shape.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strided.h"
#include "mil/slicing.h"

namespace milane::kernels {
namespace {

Results fill_kernel(const Call& call) {
  return {Tensor::full(call.dtype(), call.shape(), call.tensor("value").at(0))};
}

Results shape_kernel(const Call& call) {
  return {Tensor::from(call.shape(), call.tensor("x").shape())};
}

Results range_kernel(const Call& call) {
  const double start = call.op.real("start");
  const double step = call.op.real("step");
  Tensor y = Tensor::uninitialized(DType::fp64, call.shape());
  const std::span<double> values = y.mutable_values<double>();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = start + static_cast<double>(i) * step;
  return {y};
}

// An index outside the vector leaves all of it off.
Results one_hot_kernel(const Call& call) {
  const Shape& shape = call.shape();
  const int axis = normalize_axis(call.op.integer("axis"), shape.size());
  const std::int64_t inner = product(shape, axis + 1, shape.size());
  const std::span<const std::int32_t> indices = call.tensor("indices").values<std::int32_t>();
  const Tensor on = call.tensor("on_value").to(call.dtype());
  const std::size_t width = on.bytes().size();
  Tensor y = Tensor::full(call.dtype(), shape, call.tensor("off_value").at(0));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] < 0 || indices[i] >= shape[axis]) continue;
    const std::int64_t hot = (i / inner * shape[axis] + indices[i]) * inner + i % inner;
    std::memcpy(&y.mutable_bytes()[hot * width], on.bytes().data(), width);
  }
  return {y};
}

Results non_zero_kernel(const Call& call) {
  const Tensor x = call.floats("x");
  const std::span<const float> values = x.values<float>();
  const std::int64_t count = x.size() - std::ranges::count(values, 0.0F);
  Tensor y = Tensor::uninitialized(DType::int64, {count, x.rank()});
  auto row = y.mutable_values<std::int64_t>().begin();
  Shape index(x.rank());
  for (const float value : values) {
    if (value != 0) row = std::copy(index.begin(), index.end(), row);
    advance(index, x.shape());
  }
  return {y};
}

Results band_part_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  const std::int64_t rows = x.dim(-2);
  const std::int64_t columns = x.dim(-1);
  const std::int64_t lower = call.op.integer("lower");
  const std::int64_t upper = call.op.integer("upper");
  Tensor y(x.dtype(), x.shape());
  if (y.size() == 0) return {y};
  const auto matrices = StridedView::whole({x.size() / (rows * columns), rows, columns});
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t begin = lower < 0 ? 0 : std::max<std::int64_t>(row - lower, 0);
    const std::int64_t end = upper < 0 ? columns : row + upper + 1;
    const auto band =
        matrices.sliced(1, {row, 1, 1}).sliced(2, mil::slice_range(columns, begin, end, 1));
    copy_strided(x, band, y, band);
  }
  return {y};
}

template <typename Sum>
Results cumulative_sums(const Call& call) {
  Tensor y = call.tensor("x").to(dtype_of<Sum>());  // New storage: no argument is this wide.
  const std::span<Sum> values = y.mutable_values<Sum>();
  const int axis = normalize_axis(call.op.integer("axis"), y.rank());
  const std::int64_t length = y.dim(axis);
  const std::int64_t inner = product(y.shape(), axis + 1, y.rank());
  const bool exclusive = call.op.flag("exclusive");
  const bool reverse = call.op.flag("reverse");
  for (std::int64_t line = 0; length > 0 && line < y.size() / length; ++line) {
    Sum* first = &values[line / inner * length * inner + line % inner];
    Sum sum = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      Sum& value = first[(reverse ? length - 1 - i : i) * inner];
      const Sum before = sum;
      sum += value;
      value = exclusive ? before : sum;
    }
  }
  return {y};
}

Results cumsum_kernel(const Call& call) {
  return is_float(call.dtype()) ? cumulative_sums<double>(call)
                                : cumulative_sums<std::int64_t>(call);
}

// Each axis's margins are copied from what is inside them. A later axis overwrites the corners
// with the margins of the earlier ones.
void fill_margins(Tensor& y, const std::vector<mil::PadAmount>& amounts, bool reflect) {
  const auto all = StridedView::whole(y.shape());
  const std::int64_t step = reflect ? -1 : 0;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const auto [before, after] = amounts[axis];
    const std::int64_t last = y.dim(axis) - after - 1;
    copy_strided(y, all.sliced(axis, {reflect ? 2 * before : before, step, before}), y,
                 all.sliced(axis, {0, 1, before}));
    copy_strided(y, all.sliced(axis, {last + step, step, after}), y,
                 all.sliced(axis, {last + 1, 1, after}));
  }
}

Results pad_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  const std::vector<mil::PadAmount> amounts = *mil::pad_amounts(call.op);
  Tensor y = Tensor::full(x.dtype(), call.shape(), call.op.real("constant_val"));
  mil::Slice inside;
  for (int axis = 0; axis < x.rank(); ++axis) {
    inside.push_back({amounts[axis].before, 1, x.dim(axis)});
  }
  copy_strided(x, StridedView::whole(x.shape()), y, StridedView::of(y.shape(), inside));
  const std::string& mode = call.op.text("mode");
  if (mode != "constant") fill_margins(y, amounts, mode == "reflect");
  return {y};
}

Results tile_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Shape reps = call.op.integers("reps");
  auto view = StridedView::whole(x.shape());
  for (int axis = x.rank() - 1; axis >= 0; --axis) view = view.repeated(axis, reps[axis]);
  return {read_strided(x, view, call.shape())};
}

// A part that lacks the axis has length 1 on it.
Results join_parts(const Call& call, int axis, bool interleave) {
  const std::vector<Tensor> parts = call.tensors("values");
  Tensor y = Tensor::uninitialized(call.dtype(), call.shape());
  const auto all = StridedView::whole(y.shape());
  std::int64_t begin = 0;
  for (const Tensor& part : parts) {
    const std::int64_t length = part.rank() == y.rank() ? part.dim(axis) : 1;
    const auto place = all.sliced(axis, {begin, interleave ? std::ssize(parts) : 1, length});
    copy_strided(part, StridedView::whole(place.shape), y, place);
    begin += interleave ? 1 : length;
  }
  return {y};
}

int result_axis(const Call& call) {
  return normalize_axis(call.op.integer("axis"), call.shape().size());
}

Results split_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  const int axis = result_axis(call);
  Results parts;
  std::int64_t begin = 0;
  for (const mil::Type& part : call.types) {
    const auto view = StridedView::whole(x.shape()).sliced(axis, {begin, 1, part.shape[axis]});
    parts.push_back(read_strided(x, view, part.shape));
    begin += part.shape[axis];
  }
  return parts;
}

}  // namespace

void add_tensor_operations(KernelTable& table) {
  table.add("identity", [](const Call& call) -> Results { return {call.tensor("x")}; });
  table.add("fill", fill_kernel);
  table.add("fill_like", fill_kernel);
  table.add("shape", shape_kernel);
  table.add("range_1d", range_kernel);
  table.add("one_hot", one_hot_kernel);
  table.add("non_zero", non_zero_kernel);
  table.add("band_part", band_part_kernel);
  table.add("cumsum", cumsum_kernel);
  table.add("pad", pad_kernel);
  table.add("tile", tile_kernel);
  table.add("concat", [](const Call& call) {
    return join_parts(call, result_axis(call), call.op.flag("interleave"));
  });
  table.add("stack", [](const Call& call) { return join_parts(call, result_axis(call), false); });
  table.add("split", split_kernel);
}

}  // namespace milane::kernels

// A gather and its scatter select the same runs of elements: one reads them, the other writes.

#include <cstring>
#include <span>
#include <string>
#include <type_traits>

#include "base/fail.h"
#include "base/shape.h"
#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"

namespace milane::kernels {
namespace {

// Called for each selected run in turn, with its first element's flat index and its length.
using RunVisitor = FunctionRef<void(std::int64_t first, std::int64_t count)>;
using Selector = void (*)(const Call& call, const Shape& shape, RunVisitor visit);

// Apple leaves an index outside its axis undefined; here it is always an error.
class CheckedIndices {
 public:
  explicit CheckedIndices(const Call& call)
      : indices_(call.tensor("indices").to(DType::int32)),
        values_(indices_.values<std::int32_t>()),
        from_end_(!call.has("validate_indices") || !call.op.flag("validate_indices")) {}

  const Shape& shape() const { return indices_.shape(); }
  std::int64_t size() const { return indices_.size(); }

  // The index at flat position `i`, as a place on an axis of this length.
  std::int64_t place(std::int64_t i, std::int64_t length) const {
    const std::int64_t place = values_[i] < 0 && from_end_ ? values_[i] + length : values_[i];
    if (place < 0 || place >= length) {
      fail("index {} is out of bounds for an axis of length {}", values_[i], length);
    }
    return place;
  }

 private:
  Tensor indices_;
  std::span<const std::int32_t> values_;
  bool from_end_;
};

std::size_t batch_axis_count(const Call& call) {
  return call.has("batch_dims") ? call.op.integer("batch_dims") : 0;
}

// [batch, outer, index, inner] from [batch, outer, axis, inner] and indices [batch, index].
void select_slices(const Call& call, const Shape& shape, RunVisitor visit) {
  const CheckedIndices indices(call);
  const std::size_t batch_axes = batch_axis_count(call);
  const int axis = normalize_axis(call.op.integer("axis"), shape.size());
  const std::int64_t outer = product(shape, batch_axes, axis);
  const std::int64_t inner = product(shape, axis + 1, shape.size());
  const std::int64_t count = product(indices.shape(), batch_axes, indices.shape().size());
  const std::int64_t lines = product(shape, 0, axis);
  for (std::int64_t line = 0; line < lines; ++line) {
    const std::int64_t first = line / outer * count;
    for (std::int64_t i = first; i < first + count; ++i) {
      visit((line * shape[axis] + indices.place(i, shape[axis])) * inner, inner);
    }
  }
}

// [outer, index, inner] from [outer, axis, inner] and indices [outer, index, inner].
void select_elements(const Call& call, const Shape& shape, RunVisitor visit) {
  const CheckedIndices indices(call);
  const int axis = normalize_axis(call.op.integer("axis"), shape.size());
  const std::int64_t inner = product(shape, axis + 1, shape.size());
  for (std::int64_t i = 0; i < indices.size(); ++i) {
    const std::int64_t line = i / (indices.shape()[axis] * inner);
    visit((line * shape[axis] + indices.place(i, shape[axis])) * inner + i % inner, 1);
  }
}

// [batch, point, inner] from [batch, axes..., inner] and indices [batch, point, coordinates].
void select_points(const Call& call, const Shape& shape, RunVisitor visit) {
  const CheckedIndices indices(call);
  const std::size_t batch_axes = batch_axis_count(call);
  const std::int64_t depth = indices.shape().back();
  const std::int64_t inner = product(shape, batch_axes + depth, shape.size());
  const std::int64_t points = product(indices.shape(), 0, indices.shape().size() - 1);
  const std::int64_t per_batch = product(indices.shape(), batch_axes, indices.shape().size() - 1);
  for (std::int64_t point = 0; point < points; ++point) {
    std::int64_t slice = point / per_batch;
    for (std::int64_t i = 0; i < depth; ++i) {
      const std::int64_t length = shape[batch_axes + i];
      slice = slice * length + indices.place(point * depth + i, length);
    }
    visit(slice * inner, inner);
  }
}

template <Selector kSelect>
Results gather_kernel(const Call& call) {
  const Tensor& x = call.tensor("x");
  Tensor y = Tensor::uninitialized(x.dtype(), call.shape());
  if (y.size() == 0) return {y};
  const int width = bits_of(x.dtype()) / 8;
  std::byte* next = y.mutable_bytes().data();
  kSelect(call, x.shape(), [&](std::int64_t first, std::int64_t count) {
    std::memcpy(next, x.bytes().data() + first * width, count * width);
    next += count * width;
  });
  return {y};
}

// Integers are combined in 64 bits, and then wrap. Their division by zero gives zero.
template <typename T>
auto scatter_rule(const std::string& mode) -> T (*)(T, T) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, T>;
  if (mode == "add") return [](T a, T b) { return static_cast<T>(Wide{a} + b); };
  if (mode == "sub") return [](T a, T b) { return static_cast<T>(Wide{a} - b); };
  if (mode == "mul") return [](T a, T b) { return static_cast<T>(Wide{a} * b); };
  if (mode == "div") {
    return
        [](T a, T b) { return std::is_integral_v<T> && b == 0 ? b : static_cast<T>(Wide{a} / b); };
  }
  if (mode == "max") return [](T a, T b) { return larger(a, b); };
  if (mode == "min") return [](T a, T b) { return smaller(a, b); };
  return [](T, T b) { return b; };
}

// Updates to one place apply in their order.
template <typename T>
Results scatter_as(const Call& call, Selector select) {
  const Tensor& data = call.tensor("data");
  Tensor y = data.dtype() == dtype_of<T>() ? data.clone() : data.to(dtype_of<T>());
  const Tensor updates = call.tensor("updates").to(dtype_of<T>());
  if (updates.size() == 0) return {y};
  const auto combine = scatter_rule<T>(call.op.text("mode"));
  T* values = y.mutable_values<T>().data();
  const T* next = updates.values<T>().data();
  select(call, data.shape(), [&](std::int64_t first, std::int64_t count) {
    for (std::int64_t i = first; i < first + count; ++i) values[i] = combine(values[i], *next++);
  });
  return {y};
}

template <Selector kSelect>
Results scatter_kernel(const Call& call) {
  return is_float(call.dtype()) ? scatter_as<float>(call, kSelect)
                                : scatter_as<std::int32_t>(call, kSelect);
}

}  // namespace

void add_scatter_gather(KernelTable& table) {
  table.add("gather", gather_kernel<select_slices>);
  table.add("gather_along_axis", gather_kernel<select_elements>);
  table.add("gather_nd", gather_kernel<select_points>);
  table.add("scatter", scatter_kernel<select_slices>);
  table.add("scatter_along_axis", scatter_kernel<select_elements>);
  table.add("scatter_nd", scatter_kernel<select_points>);
}

}  // namespace milane::kernels

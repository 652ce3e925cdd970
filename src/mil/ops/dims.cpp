#include "mil/ops/dims.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"

namespace milane::mil {

std::int64_t add_dims(std::int64_t a, std::int64_t b) {
  return a == kUnknown || b == kUnknown ? kUnknown : checked_add(a, b);
}

std::int64_t multiply_dims(std::int64_t a, std::int64_t b) {
  return a == kUnknown || b == kUnknown ? kUnknown : checked_multiply(a, b);
}

std::int64_t divide_dim(std::int64_t length, std::int64_t divisor, std::string_view what) {
  if (length == kUnknown) return kUnknown;
  if (divisor <= 0 || length % divisor != 0) {
    fail("{} has length {}, which is not a multiple of {}", what, length, divisor);
  }
  return length / divisor;
}

std::int64_t volume_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, multiply_dims);
}

Shape axes_of(const Shape& shape, std::size_t begin, std::size_t end) {
  end = std::min(end, shape.size());
  return {shape.begin() + std::min(begin, end), shape.begin() + end};
}

Shape joined(Shape head, const Shape& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

Shape refined(Shape a, const Shape& b) {
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == kUnknown) a[axis] = b[axis];
  }
  return a;
}

const Shape& shape_of_rank(const Op& op, std::string_view parameter, int least, int most) {
  if (!op.input(parameter).type.ranked) fail("the rank of '{}' must be known", parameter);
  require_rank_between(op, parameter, least, most);
  return op.input(parameter).shape();
}

DType argument_dtype(const Op& op, std::string_view parameter) {
  const Tensor* data = op.constant(parameter);
  return data != nullptr ? data->dtype() : op.input(parameter).dtype();
}

std::optional<Shape> known_integers(const Op& op, std::string_view parameter) {
  const Tensor* data = op.constant(parameter);
  if (data == nullptr) return std::nullopt;
  return data->to_vector<std::int64_t>();
}

std::int64_t integer_at_least(const Op& op, std::string_view parameter, std::int64_t least) {
  const std::int64_t number = op.integer(parameter);
  if (number < least) fail("'{}' must be at least {}, but is {}", parameter, least, number);
  return number;
}

Type type_from_shape(const Op& op, std::string_view parameter, DType dtype) {
  if (!op.input(parameter).type.ranked) return unranked_tensor(dtype);
  const std::int64_t rank = volume_of(shape_of_rank(op, parameter, 0, 1));
  if (rank == kUnknown) return unranked_tensor(dtype);
  if (rank > kMaxRank) fail("'{}' has {} axes, past the limit of {}", parameter, rank, kMaxRank);
  const std::optional<Shape> shape = known_integers(op, parameter);
  if (!shape) return {dtype, Shape(rank, kUnknown)};
  for (const std::int64_t length : *shape) {
    if (length < 0) fail("'{}' must not be negative, but holds {}", parameter, length);
  }
  return {dtype, *shape};
}

}  // namespace milane::mil

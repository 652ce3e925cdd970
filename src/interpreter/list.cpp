#include "interpreter/list.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"

namespace milane::interpreter {
namespace {

std::vector<std::int64_t> first_indices(std::int64_t count) {
  check_limit(Limit::tensor_bytes, count * sizeof(std::int64_t), "the size of a list in bytes");
  std::vector<std::int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace

List::List(mil::Type type, std::int64_t length, bool grows)
    : type_(std::move(type)), length_(length), grows_(grows) {
  if (length < 0) fail("a list cannot have the length {}", length);
}

List List::unstack(mil::Type type, const Tensor& stacked) {
  List list(std::move(type), stacked.dim(0), true);
  list.scatter(first_indices(stacked.dim(0)), stacked);
  return list;
}

Shape List::element_shape() const {
  if (!elements_.empty()) return elements_.begin()->second.shape();
  Shape shape = type_.shape;
  std::ranges::replace(shape, kUnknown, 0);
  return shape;
}

Tensor List::read(std::int64_t index) const {
  if (index < 0 || index >= length_) fail("index {} is outside a list of {}", index, length_);
  const auto found = elements_.find(index);
  return found != elements_.end() ? found->second : Tensor(type_.dtype, element_shape());
}

void List::write(std::int64_t index, Tensor element) {
  if (index < 0 || (index >= length_ && !grows_)) {
    fail("index {} is outside a list of {}", index, length_);
  }
  length_ = std::max(length_, index + 1);
  elements_.insert_or_assign(index, std::move(element));
}

Tensor List::gather(const std::vector<std::int64_t>& indices) const {
  const Shape each = indices.empty() ? element_shape() : read(indices[0]).shape();
  Shape shape = each;
  shape.insert(shape.begin(), std::ssize(indices));
  Tensor stacked = Tensor::uninitialized(type_.dtype, shape);
  std::byte* next = stacked.mutable_bytes().data();
  for (const std::int64_t index : indices) {
    const Tensor element = read(index).to(type_.dtype);
    if (element.shape() != each) {
      fail("elements of shapes {} and {} cannot be stacked", to_string(each),
           to_string(element.shape()));
    }
    next = std::ranges::copy(element.bytes(), next).out;
  }
  return stacked;
}

void List::scatter(const std::vector<std::int64_t>& indices, const Tensor& stacked) {
  if (stacked.dim(0) != std::ssize(indices)) {
    fail("there are {} indices for {} elements", indices.size(), stacked.dim(0));
  }
  const Shape each(stacked.shape().begin() + 1, stacked.shape().end());
  const std::size_t step = byte_count(stacked.dtype(), each);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (stacked.bytes().size() != step * indices.size() || stacked.dtype() == DType::string) {
      fail("a list of {} cannot be taken apart", name_of(stacked.dtype()));
    }
    write(indices[i],
          Tensor::view(stacked.dtype(), each, stacked.bytes().data() + i * step, stacked.owner()));
  }
}

Tensor List::stack() const { return gather(first_indices(length_)); }

}  // namespace milane::interpreter

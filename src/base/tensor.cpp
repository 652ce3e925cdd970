#include "milane/tensor.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <new>
#include <span>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"

namespace milane {
namespace {

// A cache line, and the widest vector.
constexpr std::align_val_t kTensorAlignment{64};

std::shared_ptr<void> allocate_elements(DType dtype, const Shape& shape) {
  if (dtype == DType::string) fail("a tensor of strings has no bytes");
  const std::size_t bytes = byte_count(dtype, shape);
  check_limit(Limit::tensor_bytes, bytes, "the size of a tensor in bytes");
  void* data = operator new(bytes, kTensorAlignment, std::nothrow);
  if (data == nullptr) {
    fail("out of memory for a {} tensor of shape {} ({} bytes)", name_of(dtype), to_string(shape),
         bytes);
  }
  return {data, [](void* block) { operator delete(block, kTensorAlignment); }};
}

}  // namespace

Tensor::Tensor() : shape_{0} {}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(uninitialized(dtype, std::move(shape))) {
  std::memset(data_, 0, byte_count_);
}

Tensor Tensor::view(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  if (shape.size() > kMaxRank) fail("rank {} is past the limit of {}", shape.size(), kMaxRank);
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = element_count(shape);
  tensor.byte_count_ = byte_count(dtype, shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::uninitialized(DType dtype, Shape shape) {
  std::shared_ptr<void> storage = allocate_elements(dtype, shape);
  const void* data = storage.get();
  return view(dtype, std::move(shape), data, std::move(storage));
}

Tensor Tensor::full(DType dtype, Shape shape, double value) {
  Tensor tensor = uninitialized(dtype, std::move(shape));
  // Eight elements of any type fill whole bytes, which are then doubled until the tensor is full.
  const std::array eight{value, value, value, value, value, value, value, value};
  const std::int64_t first = std::min<std::int64_t>(tensor.size_, eight.size());
  convert(DType::fp64, reinterpret_cast<const std::byte*>(eight.data()), dtype, tensor.data_,
          first);
  for (std::size_t done = bits_of(dtype); done < tensor.byte_count_; done *= 2) {
    std::memcpy(tensor.data_ + done, tensor.data_, std::min(done, tensor.byte_count_ - done));
  }
  if (const std::int64_t used = tensor.size_ * bits_of(dtype) % 8; used != 0) {
    tensor.data_[tensor.byte_count_ - 1] &= static_cast<std::byte>((1U << used) - 1);
  }
  return tensor;
}

Tensor Tensor::from_bytes(DType dtype, Shape shape, std::span<const std::byte> bytes) {
  if (bytes.size() != byte_count(dtype, shape)) {
    fail("a {} tensor of shape {} has {} bytes, but {} were given", name_of(dtype),
         to_string(shape), byte_count(dtype, shape), bytes.size());
  }
  Tensor tensor = uninitialized(dtype, std::move(shape));
  std::ranges::copy(bytes, tensor.data_);
  return tensor;
}

Tensor Tensor::from_strings(Shape shape, std::vector<std::string> values) {
  if (element_count(shape) != std::ssize(values)) {
    fail("{} strings do not fill the shape {}", values.size(), to_string(shape));
  }
  auto owner = std::make_shared<std::vector<std::string>>(std::move(values));
  const void* data = owner->data();
  return view(DType::string, std::move(shape), data, std::move(owner));
}

std::int64_t Tensor::dim(std::int64_t axis) const {
  return shape_[normalize_axis(axis, shape_.size())];
}

void* Tensor::data_as(DType dtype) const {
  if (dtype != dtype_) fail("expected a {} tensor, not {}", name_of(dtype), name_of(dtype_));
  return data_;
}

std::span<const std::string> Tensor::strings() const {
  return {static_cast<const std::string*>(data_as(DType::string)), static_cast<std::size_t>(size_)};
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (dtype == DType::string || dtype_ == DType::string) {
    fail("{} cannot be converted to {}", name_of(dtype_), name_of(dtype));
  }
  Tensor result = uninitialized(dtype, shape_);
  convert(dtype_, data_, dtype, result.data_, size_);
  return result;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) {
    fail("the shape {} cannot be reshaped to {}", to_string(shape_), to_string(shape));
  }
  return view(dtype_, std::move(shape), data_, owner_);
}

Tensor Tensor::clone() const {
  if (dtype_ == DType::string) return from_strings(shape_, {strings().begin(), strings().end()});
  return from_bytes(dtype_, shape_, bytes());
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  if (dtype_ == DType::string) return std::ranges::equal(strings(), other.strings());
  return byte_count_ == 0 || data_ == other.data_ ||
         std::memcmp(data_, other.data_, byte_count_) == 0;
}

}  // namespace milane

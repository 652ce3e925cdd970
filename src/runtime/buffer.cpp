#include "milane/buffer.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "base/numbers.h"
#include "runtime/storage.h"

namespace milane {
namespace {

class HostStorage final : public runtime::Storage {
 public:
  HostStorage(void* data, std::size_t size, std::shared_ptr<const void> owner)
      : data_(static_cast<std::byte*>(data)), size_(size), owner_(std::move(owner)) {}

  std::size_t size() const override { return size_; }
  std::byte* lock(Access) override { return data_; }
  void unlock(Access) noexcept override {}

 private:
  std::byte* data_;
  std::size_t size_;
  std::shared_ptr<const void> owner_;
};

std::int64_t element_bytes(DType dtype) {
  if (bits_of(dtype) < 8) fail("a buffer cannot hold {}", name_of(dtype));
  return bits_of(dtype) / 8;
}

void check_layout(const Layout& layout, std::size_t available) {
  const std::int64_t element = element_bytes(layout.dtype);
  if (layout.strides.size() != layout.shape.size() || layout.shape.size() > kMaxRank) {
    fail("the strides {} do not fit the shape {}", to_string(layout.strides),
         to_string(layout.shape));
  }
  std::int64_t end = element;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.strides[axis] < 0 || layout.strides[axis] % element != 0) {
      fail("the strides {} must be whole elements, and not negative", to_string(layout.strides));
    }
    end = checked_add(end, checked_multiply(layout.strides[axis], layout.shape[axis] - 1));
  }
  if (element_count(layout.shape) == 0) end = 0;
  if (static_cast<std::size_t>(end) > layout.bytes || layout.bytes > available) {
    fail("a buffer of {} bytes is too short for the shape {} with the strides {}",
         std::min(layout.bytes, available), to_string(layout.shape), to_string(layout.strides));
  }
}

}  // namespace

Layout Layout::packed(DType dtype, Shape shape) { return padded_rows(dtype, std::move(shape), 1); }

Layout Layout::padded_rows(DType dtype, Shape shape, std::size_t alignment) {
  if (alignment == 0) fail("rows cannot be aligned to 0 bytes");
  byte_count(dtype, shape);
  const auto align = [&](std::int64_t bytes) {
    return round_up(bytes, static_cast<std::int64_t>(alignment));
  };
  std::vector<std::int64_t> strides(shape.size());
  std::int64_t extent = element_bytes(dtype);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = extent;
    extent = align(checked_multiply(extent, shape[axis]));
  }
  return {dtype, std::move(shape), std::move(strides), static_cast<std::size_t>(align(extent))};
}

bool Layout::is_packed() const {
  std::int64_t extent = bits_of(dtype) / 8;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides.at(axis) != extent) return false;
    extent *= shape[axis];
  }
  return true;
}

Buffer::Mapping::Mapping(std::shared_ptr<runtime::Storage> storage, Access access)
    : storage_(std::move(storage)), access_(access), data_(storage_->lock(access)) {}

Buffer::Mapping::~Mapping() { storage_->unlock(access_); }

Buffer::Buffer(std::shared_ptr<runtime::Storage> storage, Layout layout)
    : storage_(std::move(storage)), layout_(std::move(layout)) {
  check_layout(layout_, storage_->size());
}

Buffer Buffer::allocate(Layout layout) {
  Tensor bytes(DType::uint8, {static_cast<std::int64_t>(layout.bytes)});
  return wrap(bytes.mutable_bytes().data(), std::move(layout), bytes.owner());
}

Buffer Buffer::wrap(void* data, Layout layout, std::shared_ptr<const void> owner) {
  if (data == nullptr && layout.bytes > 0) fail("a buffer cannot wrap a null pointer");
  if (reinterpret_cast<std::uintptr_t>(data) % element_bytes(layout.dtype) != 0) {
    fail("the memory is not aligned for {}", name_of(layout.dtype));
  }
  auto storage = std::make_shared<HostStorage>(data, layout.bytes, std::move(owner));
  return {std::move(storage), std::move(layout)};
}

Buffer::Mapping Buffer::map(Access access) const {
  if (!storage_) fail("this buffer is empty");
  return {storage_, access};
}

void Buffer::write(const Tensor& tensor) const {
  const Mapping mapping = map(Access::write);
  if (tensor.shape() != layout_.shape &&
      (tensor.size() != 1 || element_count(layout_.shape) != 1)) {
    fail("the buffer has the shape {}, not {}", to_string(layout_.shape),
         to_string(tensor.shape()));
  }
  const Tensor source = bits_of(tensor.dtype()) < 8 ? tensor.to(layout_.dtype) : tensor;
  runtime::copy_elements(Layout::packed(source.dtype(), source.shape()), source.bytes().data(),
                         layout_, mapping.data());
}

Tensor Buffer::read() const {
  const Mapping mapping = map(Access::read);
  Tensor tensor = Tensor::uninitialized(layout_.dtype, layout_.shape);
  runtime::copy_elements(layout_, mapping.data(), Layout::packed(layout_.dtype, layout_.shape),
                         tensor.mutable_bytes().data());
  return tensor;
}

}  // namespace milane

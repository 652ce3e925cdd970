#include "capi/boundary.h"
#include "runtime/storage.h"

using namespace milane;
using namespace milane::capi;

namespace {

Layout layout_of(const milane_layout& given) {
  if (given.rank > kMaxRank) fail("rank {} is past the limit of {}", given.rank, kMaxRank);
  if (given.rank > 0) required(given.shape, "layout.shape");
  Layout layout = Layout::packed(from_c(given.dtype), Shape(given.shape, given.shape + given.rank));
  if (given.strides != nullptr) layout.strides.assign(given.strides, given.strides + given.rank);
  if (given.strides != nullptr || given.bytes != 0) layout.bytes = given.bytes;
  return layout;
}

// The caller's packed array, seen as a buffer of the same shape as `buffer`.
Buffer array_like(const Buffer& buffer, milane_dtype dtype, const void* elements,
                  std::size_t count) {
  const Shape& shape = buffer.layout().shape;
  if (count != static_cast<std::size_t>(element_count(shape))) {
    fail("the buffer has {} elements, not {}", element_count(shape), count);
  }
  return Buffer::wrap(const_cast<void*>(elements), Layout::packed(from_c(dtype), shape));
}

}  // namespace

milane_status milane_model_make_buffer(const milane_model* model, const char* port,
                                       milane_buffer** buffer) {
  return make_handle(buffer, [&] {
    return required(model, "model").model.make_buffer(required_text(port, "port"));
  });
}

milane_status milane_buffer_wrap(void* data, const milane_layout* layout, milane_buffer** buffer) {
  return make_handle(buffer, [&] {
    return Buffer::wrap(data, layout_of(read_struct(&required(layout, "layout"), "layout")));
  });
}

void milane_buffer_release(milane_buffer* buffer) { delete buffer; }

milane_status milane_buffer_layout(const milane_buffer* buffer, milane_layout* layout) {
  return guarded([&] {
    const Layout& own = required(buffer, "buffer").buffer.layout();
    write_struct(
        layout,
        {0, to_c(own.dtype), own.shape.size(), own.shape.data(), own.strides.data(), own.bytes},
        "layout");
  });
}

milane_status milane_buffer_write(milane_buffer* buffer, milane_dtype dtype, const void* elements,
                                  size_t count) {
  return guarded([&] {
    const Buffer& target = required(buffer, "buffer").buffer;
    runtime::copy_elements(array_like(target, dtype, elements, count), target);
  });
}

milane_status milane_buffer_read(const milane_buffer* buffer, milane_dtype dtype, void* elements,
                                 size_t count) {
  return guarded([&] {
    const Buffer& source = required(buffer, "buffer").buffer;
    runtime::copy_elements(source, array_like(source, dtype, elements, count));
  });
}

milane_status milane_buffer_map(milane_buffer* buffer, bool writable, void** data) {
  return guarded([&] {
    required(data, "data") = nullptr;
    if (required(buffer, "buffer").mapping) fail("the buffer is mapped already");
    *data =
        buffer->mapping.emplace(buffer->buffer.storage(), writable ? Access::write : Access::read)
            .data();
  });
}

milane_status milane_buffer_unmap(milane_buffer* buffer) {
  return guarded([&] {
    if (!required(buffer, "buffer").mapping) fail("the buffer is not mapped");
    buffer->mapping.reset();
  });
}

#include "runtime/storage.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"

namespace milane::runtime {
namespace {

// Walks a layout in row-major order, a contiguous run at a time. Neighbouring axes that one stride
// describes are merged, so two layouts put their elements alike exactly if their axes are equal.
class RunCursor {
 public:
  explicit RunCursor(const Layout& layout) : element_(bits_of(layout.dtype) / 8) {
    axes_[0] = {1, element_};
    for (std::size_t i = layout.shape.size(); i-- > 0;) {
      if (layout.shape[i] == 1) continue;
      Axis& inner = axes_[count_ - 1];
      if (layout.strides[i] == inner.length * inner.stride) {
        inner.length *= layout.shape[i];
      } else {
        axes_.at(count_++) = {layout.shape[i], layout.strides[i]};
      }
    }
  }

  bool has_axes_of(const RunCursor& other) const { return axes_ == other.axes_; }
  std::int64_t offset() const { return offset_; }
  std::int64_t left_in_run() const { return axes_[0].length - axes_[0].index; }

  void advance(std::int64_t elements) {
    for (std::size_t i = 0; i < count_; ++i, elements = 1) {
      Axis& axis = axes_[i];
      offset_ += elements * axis.stride;
      axis.index += elements;
      if (axis.index < axis.length) return;
      offset_ -= axis.length * axis.stride;
      axis.index = 0;
    }
  }

 private:
  struct Axis {
    std::int64_t length = 0;
    std::int64_t stride = 0;
    std::int64_t index = 0;
    bool operator==(const Axis&) const = default;
  };

  std::int64_t element_;
  std::array<Axis, kMaxRank + 1> axes_{};  // Innermost first.
  std::size_t count_ = 1;
  std::int64_t offset_ = 0;
};

}  // namespace

bool same_arrangement(const Layout& a, const Layout& b) {
  return a.dtype == b.dtype && RunCursor(a).has_axes_of(RunCursor(b));
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& shape) {
  // One step along an axis is as many elements as the axes after it hold.
  const auto offset_of = [&](std::int64_t element) {
    std::int64_t offset = 0;
    for (std::size_t i = layout.shape.size(); i-- > 0 && element > 0; element /= layout.shape[i]) {
      offset += (i == 0 ? element : element % layout.shape[i]) * layout.strides[i];
    }
    return offset;
  };
  if (element_count(shape) != element_count(layout.shape) || element_count(shape) == 0)
    return std::nullopt;
  Layout result{layout.dtype, shape, strides_of(shape), layout.bytes};
  for (std::int64_t& stride : result.strides) stride = offset_of(stride);
  if (!same_arrangement(layout, result)) return std::nullopt;
  return result;
}

void copy_elements(const Layout& from, const std::byte* source, const Layout& to,
                   std::byte* target) {
  std::int64_t left = element_count(from.shape);
  if (left != element_count(to.shape)) {
    fail("the shape {} does not fill {}", to_string(from.shape), to_string(to.shape));
  }
  RunCursor reader(from);
  RunCursor writer(to);
  while (left > 0) {
    const std::int64_t count = std::min(reader.left_in_run(), writer.left_in_run());
    convert(from.dtype, source + reader.offset(), to.dtype, target + writer.offset(), count);
    reader.advance(count);
    writer.advance(count);
    left -= count;
  }
}

void copy_elements(const Buffer& from, const Buffer& to) {
  const Buffer::Mapping source = from.map(Access::read);
  const Buffer::Mapping target = to.map(Access::write);
  copy_elements(from.layout(), source.data(), to.layout(), target.data());
}

}  // namespace milane::runtime

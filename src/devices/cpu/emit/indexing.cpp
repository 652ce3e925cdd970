// Ops that read or write at places which the data decide. Every index is checked before it is used.
#include <algorithm>
#include <array>
#include <optional>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "devices/cpu/emit/emit.h"

namespace milane::devices::cpu {
namespace {

std::byte* moved_by(void* data, std::int64_t bytes) {
  return static_cast<std::byte*>(data) + bytes;
}

/// Reads the indices of a gather or a scatter.
class IndexReader {
 public:
  IndexReader(const mil::Op& op, std::int64_t length)
      : length_(length),
        from_end_(op.constant("validate_indices") == nullptr || !op.flag("validate_indices")),
        kind_(op.kind),
        location_(op.location) {}

  std::int64_t operator()(const void* indices, std::int64_t i) const {
    const std::int64_t index = static_cast<const std::int32_t*>(indices)[i];
    const std::int64_t place = index < 0 && from_end_ ? index + length_ : index;
    if (place < 0 || place >= length_) {
      fail_at(location_, fmt::format("{}: index {} is out of bounds for an axis of length {}",
                                     kind_, index, length_));
    }
    return place;
  }

 private:
  std::int64_t length_;
  bool from_end_;
  std::string kind_;
  Location location_;
};

/// Finds where a slice of known shape starts, from its `begin` and `end`.
class SliceLocator {
 public:
  /// `part` has the shape of the slice, less any squeezed axes. Nothing if it cannot have.
  static std::optional<SliceLocator> make(const mil::Op& op, const View& whole, const Shape& part) {
    const auto list = [&](std::string_view name, std::int64_t otherwise) {
      return op.constant(name) != nullptr ? op.integers(name) : Shape(whole.rank(), otherwise);
    };
    const Shape strides = list("stride", 1);
    const Shape begin_mask = list("begin_mask", 0);
    const Shape end_mask = list("end_mask", 0);
    const Shape squeezed = list("squeeze_mask", 0);
    if (std::ranges::count(squeezed, 0) != std::ssize(part)) return std::nullopt;
    SliceLocator locator;
    locator.kind_ = op.kind;
    locator.location_ = op.location;
    mil::Slice origin;
    auto length = part.begin();
    for (int i = 0; i < whole.rank(); ++i) {
      origin.push_back({0, strides[i], squeezed[i] != 0 ? 1 : *length++, squeezed[i] != 0});
      locator.axes_.push_back({whole.shape[i], whole.strides[i] * whole.element_bytes(),
                               origin.back(), begin_mask[i] != 0, end_mask[i] != 0});
    }
    locator.window_ = whole.sliced(origin);
    return locator;
  }

  /// The slice, if it began at the first element.
  const View& window() const { return window_; }

  /// In bytes. `end` is null for a slice by size.
  std::int64_t offset(const void* begin, const void* end) const {
    std::int64_t total = 0;
    try {
      for (std::size_t i = 0; i < axes_.size(); ++i) {
        const Axis& axis = axes_[i];
        const auto bound = [&](const void* bounds, bool masked) -> std::optional<std::int64_t> {
          if (masked) return std::nullopt;
          return static_cast<const std::int32_t*>(bounds)[i];
        };
        const std::optional<std::int64_t> from = bound(begin, axis.begin_masked);
        const mil::AxisSlice slice =
            axis.slice.squeezed || end == nullptr
                ? mil::slice_sized(axis.length, from.value_or(0), axis.slice.count)
                : mil::slice_range(axis.length, from, bound(end, axis.end_masked),
                                   axis.slice.stride);
        if (slice.count != axis.slice.count) {
          fail("the slice has {} elements on axis {}, but 'update' has {}", slice.count, i,
               axis.slice.count);
        }
        total += slice.begin * axis.step;
      }
    } catch (const Error& error) {
      fail_at(location_, kind_ + ": " + error.what());
    }
    return total;
  }

 private:
  struct Axis {
    std::int64_t length;
    std::int64_t step;
    mil::AxisSlice slice;
    bool begin_masked;
    bool end_masked;
  };

  std::vector<Axis> axes_;
  View window_;
  std::string kind_;
  Location location_;
};

View int32s(Planner& planner, const mil::Value& value) {
  View given = planner.packed(planner.view(value), value.dtype());
  if (given.dtype == DType::int32) return given;
  View wide = planner.temporary(DType::int32, given.shape);
  planner.step({given, wide}, [dtype = given.dtype, count = given.size()](const Frame& frame) {
    convert(dtype, moved_by(frame.data[0], 0), DType::int32, moved_by(frame.data[1], 0), count);
  });
  return wide;
}

/// Memory that holds `x` and may be changed into `result`: its own if possible. `others` are the
/// op's other operands, which are moved out of the way if they lie there.
View writable(Planner& planner, const mil::Value& x, const mil::Value& result,
              std::initializer_list<View*> others) {
  View old = planner.view(x);
  const std::optional<View> state = planner.state_awaiting(result);
  if (state && state->same_elements(old)) {
    planner.vacate(old.storage);
  } else if (old.dtype != planner.storage_type(result) || !planner.is_spare(old)) {
    View fresh = planner.temporary(planner.storage_type(result), old.shape);
    planner.copy(old, fresh);
    return fresh;
  }
  for (View* other : others) {
    if (other->storage == old.storage) *other = planner.clone(*other);
  }
  return old;
}

bool slice_update(Planner& planner, const mil::Op& op) {
  View update = planner.view(op.input("update"));
  if (!SliceLocator::make(op, planner.view(op.input("x")), update.shape)) return false;
  View begin = int32s(planner, op.input("begin"));
  View end = int32s(planner, op.input("end"));
  const View whole = writable(planner, op.input("x"), op.result(), {&update, &begin, &end});
  const SliceLocator locator = *SliceLocator::make(op, whole, update.shape);
  const simd::Copy copy(update.shape, update.arrangement(), locator.window().arrangement());
  planner.step({update, whole, begin, end}, [locator, copy](const Frame& frame) {
    const std::int64_t offset = locator.offset(frame.data[2], frame.data[3]);
    copy.run(frame.data[0], moved_by(frame.data[1], offset), frame.pool);
  });
  planner.define(op.result(), whole);
  return true;
}

bool slice_by_size(Planner& planner, const mil::Op& op) {
  const mil::Value& result = op.result();
  const View whole = planner.view(op.input("x"));
  const std::optional<SliceLocator> found = SliceLocator::make(op, whole, result.shape());
  if (!found || op.constant("size") == nullptr) return false;
  const View output = planner.temporary(planner.storage_type(result), result.shape());
  const simd::Copy copy(output.shape, found->window().arrangement(), output.arrangement());
  planner.step({whole, output, int32s(planner, op.input("begin"))},
               [locator = *found, copy](const Frame& frame) {
                 copy.run(moved_by(frame.data[0], locator.offset(frame.data[2], nullptr)),
                          frame.data[1], frame.pool);
               });
  planner.define(result, output);
  return true;
}

/// `shape` with `count` slices along `axis`.
Shape with_index_axis(Shape shape, int axis, std::int64_t count) {
  shape[axis] = count;
  return shape;
}

/// A table that is also the weight of a `linear`, or is quantized, is read in its packed form.
bool gathers_from_packed(Planner& planner, const mil::Op& op, int axis) {
  const mil::Value& table = op.input("x");
  if (axis != 0 || table.rank() != 2 || !is_float(table.dtype()) ||
      !planner.constants().contains(table)) {
    return false;
  }
  return is_quantized(table) ||
         std::ranges::any_of(planner.uses().users(table), [&](const mil::Op* user) {
           return user->kind == "linear" && user->find("weight") == &table;
         });
}

void gather(Planner& planner, const mil::Op& op) {
  const mil::Value& x = op.input("x");
  const int axis = normalize_axis(op.integer("axis"), x.rank());
  const View indices = int32s(planner, op.input("indices"));
  const std::int64_t count = indices.size();
  const IndexReader read(op, x.dim(axis));
  const bool from_packed = gathers_from_packed(planner, op, axis);
  const View output =
      planner.temporary(from_packed ? DType::fp32 : planner.storage_type(op.result()),
                        with_index_axis(x.shape(), axis, count));
  planner.define(op.result(), *output.reshaped(op.result().shape()));
  if (from_packed) {
    const Packed table =
        planner.weights().pack(x, simd::WeightLayout::by_columns(x.dim(0), x.dim(1)));
    planner.step({indices, output}, [=](const Frame& frame) {
      for (std::int64_t i = 0; i < count; ++i) {
        table->read_column(read(frame.data[0], i), frame.floats(1) + i * table->depth());
      }
    });
    return;
  }
  const View table = planner.view(x);
  const Shape slice = with_index_axis(x.shape(), axis, 1);
  const simd::Copy copy(slice, table.arrangement(), output.arrangement());
  planner.step({indices, table, output},
               [=, from_step = table.strides[axis] * table.element_bytes(),
                to_step = output.strides[axis] * output.element_bytes(),
                grain = ceil_div(1 << 14, element_count(slice))](const Frame& frame) {
                 for (std::int64_t i = 0; i < count; ++i) read(frame.data[0], i);
                 frame.pool.run_ranges(count, grain, [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = begin; i < end; ++i) {
                     copy.run(moved_by(frame.data[1], read(frame.data[0], i) * from_step),
                              moved_by(frame.data[2], i * to_step), frame.pool);
                   }
                 });
               });
}

/// Mode "update", and "add" where the slices are contiguous, as an embedding's gradient has them.
bool scatter(Planner& planner, const mil::Op& op) {
  const mil::Value& data = op.input("data");
  const int axis = normalize_axis(op.integer("axis"), data.rank());
  const bool adds = op.text("mode") == "add" && axis == 0 && data.dtype() == DType::fp32;
  if (!adds && op.text("mode") != "update") return false;
  View indices = int32s(planner, op.input("indices"));
  const std::int64_t count = indices.size();
  View updates = planner.reshaped(planner.view(op.input("updates")),
                                  with_index_axis(data.shape(), axis, count));
  View whole = writable(planner, data, op.result(), {&indices, &updates});
  if (adds) {
    updates = planner.packed(updates, DType::fp32);
    whole = planner.packed(whole, DType::fp32);
  }
  const Shape slice = with_index_axis(data.shape(), axis, 1);
  const simd::Copy copy(slice, updates.arrangement(), whole.arrangement());
  planner.step({indices, updates, whole},
               [=, read = IndexReader(op, data.dim(axis)), length = element_count(slice),
                from_step = updates.strides[axis] * updates.element_bytes(),
                to_step = whole.strides[axis] * whole.element_bytes()](const Frame& frame) {
                 // A bad index must not leave a state half written.
                 for (std::int64_t i = 0; i < count; ++i) read(frame.data[0], i);
                 for (std::int64_t i = 0; i < count; ++i) {
                   void* from = moved_by(frame.data[1], i * from_step);
                   void* to = moved_by(frame.data[2], read(frame.data[0], i) * to_step);
                   if (!adds) {
                     copy.run(from, to, frame.pool);
                     continue;
                   }
                   const std::array<simd::Operand, 2> terms{
                       {{static_cast<float*>(to)}, {static_cast<float*>(from)}}};
                   simd::apply(simd::Operation::add, terms.data(), static_cast<float*>(to), length);
                 }
               });
  planner.define(op.result(), whole);
  return true;
}

}  // namespace

bool emit_indexing(Planner& planner, const mil::Op& op) {
  if (op.kind == "slice_update") return slice_update(planner, op);
  if (op.kind == "slice_by_size") return slice_by_size(planner, op);
  if (op.kind == "scatter") return scatter(planner, op);
  if (op.kind != "gather" ||
      (op.constant("batch_dims") != nullptr && op.integer("batch_dims") != 0)) {
    return false;
  }
  gather(planner, op);
  return true;
}

}  // namespace milane::devices::cpu

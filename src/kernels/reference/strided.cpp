#include "kernels/reference/strided.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "base/shape.h"

namespace milane::kernels {
namespace {

// One loop of a copy. The steps are in bytes.
struct CopyLoop {
  std::int64_t count;
  std::int64_t source_step;
  std::int64_t target_step;
};

// Outermost first, with neighbours merged where both views step through them evenly.
std::vector<CopyLoop> copy_loops(const StridedView& from, const StridedView& to, int width) {
  std::vector<CopyLoop> loops;
  for (std::size_t axis = 0; axis < from.shape.size(); ++axis) {
    if (from.shape[axis] == 1) continue;
    CopyLoop loop{from.shape[axis], from.strides[axis] * width, to.strides[axis] * width};
    if (!loops.empty() && loops.back().source_step == loop.count * loop.source_step &&
        loops.back().target_step == loop.count * loop.target_step) {
      loop.count *= loops.back().count;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  return loops;
}

void copy_runs(std::span<const CopyLoop> loops, const std::byte* source, std::byte* target,
               std::int64_t run) {
  if (loops.empty()) {
    std::memcpy(target, source, run);
    return;
  }
  const CopyLoop loop = loops.front();
  const auto each = [&](const auto& copy) {
    for (std::int64_t i = 0; i < loop.count; ++i) {
      copy(source + i * loop.source_step, target + i * loop.target_step);
    }
  };
  // A copy of a constant size is one move, not a call.
  if (loops.size() == 1 && run == 4) {
    each([](const std::byte* from, std::byte* to) { std::memcpy(to, from, 4); });
  } else if (loops.size() == 1 && run == 2) {
    each([](const std::byte* from, std::byte* to) { std::memcpy(to, from, 2); });
  } else {
    each([&](const std::byte* from, std::byte* to) { copy_runs(loops.subspan(1), from, to, run); });
  }
}

}  // namespace

StridedView StridedView::whole(const Shape& shape) { return {shape, strides_of(shape)}; }

StridedView StridedView::of(const Shape& shape, const mil::Slice& slice) {
  StridedView view = whole(shape);
  for (int axis = 0; axis < std::ssize(slice); ++axis) view = view.sliced(axis, slice[axis]);
  return view;
}

StridedView StridedView::sliced(int axis, const mil::AxisSlice& slice) const {
  StridedView view = *this;
  view.offset += slice.begin * strides[axis];
  view.strides[axis] *= slice.stride;
  view.shape[axis] = slice.count;
  return view;
}

StridedView StridedView::permuted(const Shape& perm) const {
  StridedView view{{}, {}, offset};
  for (const std::int64_t axis : perm) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

StridedView StridedView::repeated(int axis, std::int64_t count) const {
  StridedView view = *this;
  view.shape.insert(view.shape.begin() + axis, count);
  view.strides.insert(view.strides.begin() + axis, 0);
  return view;
}

void copy_strided(const Tensor& source, const StridedView& from, Tensor& target,
                  const StridedView& to) {
  if (std::ranges::count(from.shape, 0) > 0) return;
  const int width = bits_of(source.dtype()) / 8;
  std::vector<CopyLoop> loops = copy_loops(from, to, width);
  std::int64_t run = width;
  if (!loops.empty() && loops.back().source_step == width && loops.back().target_step == width) {
    run *= loops.back().count;
    loops.pop_back();
  }
  copy_runs(loops, source.bytes().data() + from.offset * width,
            target.mutable_bytes().data() + to.offset * width, run);
}

Tensor read_strided(const Tensor& source, const StridedView& from, Shape shape) {
  Tensor target = Tensor::uninitialized(source.dtype(), std::move(shape));
  if (target.size() > 0) copy_strided(source, from, target, StridedView::whole(from.shape));
  return target;
}

}  // namespace milane::kernels

// Resizing and pixel shuffles. Both keep the layout that they are given, so a decoder stays
// channels-last from one convolution to the next.
#include "kernels/regridding.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "devices/cpu/emit/emit.h"
#include "kernels/simd/rows.h"

namespace milane::devices::cpu {
namespace {

// The elements that are worth handing to a thread: some ten microseconds of them.
constexpr std::int64_t kSamplesPerTask = 1 << 14;

/// A sample lies `weight` of the way from element `offset` of a line to the next pixel.
struct Sample {
  std::int64_t offset;
  float weight;
};

/// A pixel is `run` contiguous floats. A sample on a pixel reads no neighbour, which may be absent.
void interpolate(const float* line, std::span<const Sample> samples, std::int64_t run, float* out) {
  for (const auto [offset, weight] : samples) {
    const float* low = line + offset;
    if (run == 1) {
      *out = weight == 0 ? *low : low[0] * (1 - weight) + low[1] * weight;
    } else if (weight == 0) {
      std::copy_n(low, run, out);
    } else {
      simd::blend_rows(low, low + run, weight, out, run);
    }
    out += run;
  }
}

/// `x` is fp32, and dense in `order`.
View interpolated(Planner& planner, const View& x, const Order& order, int axis,
                  const kernels::SampleGrid& grid) {
  std::int64_t run = 1;
  for (auto inner = order.rbegin(); *inner != axis; ++inner) run *= x.shape[*inner];
  std::vector<Sample> samples;
  for (const double position : grid) {
    const auto pixel = static_cast<std::int64_t>(position);
    samples.push_back({pixel * run, static_cast<float>(position - static_cast<double>(pixel))});
  }
  Shape shape = x.shape;
  shape[axis] = std::ssize(grid);
  View y = planner.temporary(DType::fp32, shape, order);
  planner.step({x, y}, [samples = std::move(samples), run, line = x.shape[axis] * run,
                        pixels = y.size() / run](const Frame& frame) {
    const auto count = std::ssize(samples);
    const auto task = [&](std::int64_t begin, std::int64_t end) {
      while (begin < end) {
        const std::int64_t length = std::min(end - begin, count - begin % count);
        interpolate(frame.floats(0) + begin / count * line,
                    std::span(samples).subspan(begin % count, length), run,
                    frame.floats(1) + begin * run);
        begin += length;
      }
    };
    frame.pool.run_ranges(pixels, ceil_div(kSamplesPerTask, run), task);
  });
  return y;
}

View resized(Planner& planner, const mil::Op& op) {
  View y = planner.view(op.input("x"));
  const Order order = y.order();
  auto grids = kernels::resizing_grids(op, y.shape, op.result().shape());
  y = planner.arranged(y, DType::fp32, order);
  // The last axis has the shortest runs, so it goes first, while an enlargement is still small.
  for (int axis = y.rank() - 1; !grids.empty(); --axis, grids.pop_back()) {
    y = interpolated(planner, y, order, axis, grids.back());
  }
  return y;
}

View shuffled(Planner& planner, const mil::Op& op, const kernels::Shuffle& shuffle) {
  const View x = planner.view(op.input("x"));
  const View blocks = planner.reshaped(x, shuffle.split).transposed(shuffle.permutation);
  View y = planner.temporary(x.dtype, op.result().shape(), x.order());
  planner.copy(blocks, *y.reshaped(blocks.shape));
  return y;
}

}  // namespace

bool emit_regridding(Planner& planner, const mil::Op& op) {
  // A size that is computed has to be checked when it is known.
  const auto is_fixed = [&](const mil::Argument& argument) {
    return argument.name == "x" || op.constant(argument.name) != nullptr;
  };
  if (op.find("x") == nullptr || !std::ranges::all_of(op.arguments, is_fixed)) return false;
  if (const auto shuffle = kernels::block_shuffle(op, op.input("x").shape(), op.result().shape())) {
    planner.define(op.result(), shuffled(planner, op, *shuffle));
    return true;
  }
  if (std::ranges::count(kernels::kResizings, op.kind) == 0 || !is_float(op.result().dtype())) {
    return false;
  }
  planner.define(op.result(), resized(planner, op));
  return true;
}

}  // namespace milane::devices::cpu

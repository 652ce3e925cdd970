// Windows that keep channels apart: depthwise convolution and pooling. The vectors run along the
// channels. Neighbouring pixels that miss the same taps to padding share one list of the rest.
#include <algorithm>
#include <cmath>

#include "kernels/simd/window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/channelwise_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

/// The taps [begin, end) of one axis that fall inside the input, for one output.
struct Reach {
  Reach(const mil::WindowAxis& axis, std::int64_t output)
      : start(output * axis.stride - axis.pad_before),
        begin(start >= 0 ? 0 : ceil_div(-start, axis.dilation)),
        end(std::max(begin, taps_before(axis, axis.input))),
        padded(taps_before(axis, axis.input + axis.pad_after)) {}

  std::int64_t taps_before(const mil::WindowAxis& axis, std::int64_t limit) const {
    if (start + (axis.kernel - 1) * axis.dilation < limit) return axis.kernel;
    return ceil_div(std::max<std::int64_t>(0, limit - start), axis.dilation);
  }
  bool same_taps(const Reach& other) const {
    return begin == other.begin && end == other.end && padded == other.padded;
  }

  std::int64_t start;
  std::int64_t begin;
  std::int64_t end;
  std::int64_t padded;  // The taps inside the padded input.
};

struct Tap {
  const float* input;
  const float* weights;
};

/// Pixels that use the same taps.
struct Run {
  const Tap* taps;
  std::int64_t tap_count;
  std::int64_t pixels;
  std::int64_t input_step;
  std::int64_t channels;
  float scale;
  const Epilogue& epilogue;  // Only its bias and bounds.
  float* output;
};

enum class Mode : std::uint8_t { weighted, sum, maximum };

/// `Pixels` pixels of `count` channels, which is a whole vector unless `Ragged`.
template <Mode How, int Pixels, bool Ragged>
HWY_INLINE void combine(const Run& run, std::int64_t pixel, std::int64_t channel) {
  const std::int64_t count = run.channels - channel;
  const auto read = [=](const float* from) HWY_ATTR {
    return Ragged ? load_first(from + channel, count) : load(from + channel);
  };
  const float* bias = run.epilogue.bias;
  std::array<Vector, Pixels> totals;
  totals.fill(bias != nullptr ? read(bias) : splat(How == Mode::maximum ? -INFINITY : 0));
  for (const Tap* tap = run.taps; tap != run.taps + run.tap_count; ++tap) {
    const Vector weight = How == Mode::weighted ? read(tap->weights) : splat(1);
    MILANE_UNROLL for (int i = 0; i < Pixels; ++i) {
      const Vector x = read(tap->input + (pixel + i) * run.input_step);
      totals[i] = How == Mode::maximum ? maximum(totals[i], x) : hn::MulAdd(x, weight, totals[i]);
    }
  }
  MILANE_UNROLL for (int i = 0; i < Pixels; ++i) {
    const Vector y = at_most(at_least(totals[i] * splat(run.scale), splat(run.epilogue.low)),
                             splat(run.epilogue.high));
    float* const to = run.output + (pixel + i) * run.channels + channel;
    Ragged ? store_first(y, to, count) : store(y, to);
  }
}

template <Mode How, int Pixels>
HWY_INLINE void combine_pixels(const Run& run, std::int64_t pixel) {
  std::int64_t channel = 0;
  for (; channel + kLanes <= run.channels; channel += kLanes) {
    combine<How, Pixels, false>(run, pixel, channel);
  }
  for (int i = 0; i < Pixels && channel < run.channels; ++i) {
    combine<How, 1, true>(run, pixel + i, channel);
  }
}

template <Mode How>
void combine_run(const Run& run) {
  std::int64_t pixel = 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) combine_pixels<How, 4>(run, pixel);
  for (; pixel < run.pixels; ++pixel) combine_pixels<How, 1>(run, pixel);
}

}  // namespace

/// One line of the output. Without `weights`, it pools.
void channelwise_line(const Sliding& w, Pooling kind, const float* input, const float* weights,
                      const Epilogue& epilogue, std::int64_t line, float* output) {
  const auto& [deep, high, wide] = w.axes;
  const Reach z(deep, line / high.output % deep.output);
  const Reach y(high, line % high.output);
  input += line / high.output / deep.output * w.batch_stride;
  std::int64_t most = 1;
  for (const mil::WindowAxis& axis : w.axes) most *= std::min(axis.kernel, axis.input);
  auto* const taps = reinterpret_cast<Tap*>(scratch(Scratch::task, most * sizeof(Tap) / 4));
  for (std::int64_t first = 0, last = 0; first < wide.output; first = last) {
    const Reach x(wide, first);
    for (last = first + 1; last < wide.output && x.same_taps(Reach(wide, last));) ++last;
    std::int64_t count = 0;
    for (std::int64_t i = z.begin; i < z.end; ++i) {
      for (std::int64_t j = y.begin; j < y.end; ++j) {
        for (std::int64_t k = x.begin; k < x.end; ++k) {
          const std::int64_t tap = (i * high.kernel + j) * wide.kernel + k;
          taps[count++] = {input + (z.start + i * deep.dilation) * w.steps[0] +
                               (y.start + j * high.dilation) * w.steps[1] +
                               (x.start + k * wide.dilation) * w.steps[2],
                           weights != nullptr ? weights + tap * w.channels : nullptr};
        }
      }
    }
    Run run{taps,       count, last - first, wide.stride * w.steps[2],
            w.channels, 1,     epilogue,     output + first * w.channels};
    if (weights != nullptr) {
      combine_run<Mode::weighted>(run);
    } else if (kind == Pooling::maximum) {
      combine_run<Mode::maximum>(run);
    } else {
      const double padded = static_cast<double>(z.padded * y.padded) * x.padded;
      const double divisor = kind == Pooling::average_with_padding ? padded : count;
      run.scale = static_cast<float>(1 / std::max(divisor, 1.0));
      combine_run<Mode::sum>(run);
    }
  }
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(channelwise_line);

namespace {

void for_each_line(const Sliding& window, ThreadPool& pool,
                   FunctionRef<void(std::int64_t line, std::int64_t offset)> compute) {
  const std::int64_t length = window.axes[2].output * window.channels;
  pool.run_ranges(window.pixels() / window.axes[2].output, ceil_div(1 << 13, length),
                  [&](std::int64_t begin, std::int64_t end) {
                    for (std::int64_t line = begin; line < end; ++line)
                      compute(line, line * length);
                  });
}

}  // namespace

void convolve_depthwise(const Sliding& window, const float* input, const float* weights,
                        const Epilogue& epilogue, float* output, ThreadPool& pool) {
  // The bias and the bounds are applied in registers, unless something must come between them.
  const bool simple = epilogue.scale == 1 && epilogue.residual == nullptr;
  const Epilogue early = simple ? epilogue : Epilogue{};
  const Epilogue late = simple ? Epilogue{.activation = epilogue.activation} : epilogue;
  const std::int64_t pixels = window.axes[2].output;
  for_each_line(window, pool, [&](std::int64_t line, std::int64_t offset) {
    HWY_DYNAMIC_DISPATCH(channelwise_line)
    (window, Pooling{}, input, weights, early, line, output + offset);
    finish_block(late.at(offset, 0), output + offset, window.channels, pixels, window.channels);
  });
}

void pool_window(const Sliding& window, Pooling kind, const float* input, float* output,
                 ThreadPool& pool) {
  for_each_line(window, pool, [&](std::int64_t line, std::int64_t offset) {
    HWY_DYNAMIC_DISPATCH(channelwise_line)(window, kind, input, nullptr, {}, line, output + offset);
  });
}

}  // namespace milane::kernels::simd
#endif

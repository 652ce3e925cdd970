// The online softmax of Milakov and Gimelshein, as FlashAttention uses it: keys come a block at a
// time, and each query's running sums are rescaled whenever its largest score grows.
#include "kernels/simd/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "kernels/simd/machine.h"
#include "kernels/simd/panel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/attention_simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace milane::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kKeyBlock = Attention::kKeyBlock;
constexpr std::int64_t kStrip = Attention::kStrip;
constexpr std::int64_t kScoreStride = kKeyBlock + 16;

HWY_INLINE void scale_row(const float* from, float factor, float* to, std::int64_t count) {
  transform(to, count, [=](Vector x) HWY_ATTR { return x * splat(factor); }, from);
}

/// The length of a mask without the run of -infinity, or nearly that, at its end.
std::int64_t unmasked_length(const float* mask, std::int64_t count) {
  // So low that no score which fp32 can tell from it would bring the key back.
  constexpr float kMasked = -1e30F;
  while (count >= kLanes && hn::AllTrue(kFloats, load(mask + count - kLanes) < splat(kMasked))) {
    count -= kLanes;
  }
  while (count > 0 && mask[count - 1] < kMasked) --count;
  return count;
}

/// Adds the mask, if any, to the first `seen` scores, and makes the rest of `count` -infinity.
/// Returns the largest. A NaN may be passed over, but shows in the weights.
HWY_INLINE float mask_scores(float* scores, const float* mask, std::int64_t seen,
                             std::int64_t count) {
  if (mask != nullptr) {
    transform(scores, seen, [](Vector x, Vector y) HWY_ATTR { return x + y; }, scores, mask);
  }
  std::fill(scores + seen, scores + count, -INFINITY);
  Vector even = splat(-INFINITY);
  Vector odd = even;
  for (std::int64_t i = 0; i < count; i += 2 * kLanes) {
    even = hn::Max(even, load(scores + i));
    odd = hn::Max(odd, load(scores + i + kLanes));
  }
  return hn::GetLane(hn::MaxOfLanes(kFloats, hn::Max(even, odd)));
}

/// Calls `use(index, line)` for each row of a matrix, fetching those some way ahead.
template <class T, class Use>
HWY_INLINE void stream(const Strided& matrix, std::int64_t rows, std::int64_t columns, Use use) {
  constexpr std::int64_t kAhead = 12;
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* line = static_cast<const T*>(matrix.data) + row * matrix.row_stride;
    for (std::int64_t i = 0; i < columns; i += kCacheLine / sizeof(T)) {
      hwy::Prefetch(line + kAhead * matrix.row_stride + i);
    }
    use(row, line);
  }
}

/// Some queries of one group of heads, numbered head after head.
class QueryBlock {
 public:
  QueryBlock(const Attention& attention, const Head* heads, std::int64_t first, std::int64_t rows)
      : a_(attention),
        heads_(heads),
        first_(first),
        rows_(rows),
        sum_stride_(round_up(a_.value_depth, kPanelWidth)) {
    const std::int64_t query_floats = round_up(rows * a_.depth, 16);
    keys_ = scratch(Scratch::task, kKeyBlock * (a_.depth + sum_stride_) + kStrip * kScoreStride +
                                       query_floats + rows * sum_stride_);
    values_ = keys_ + kKeyBlock * a_.depth;
    scores_ = values_ + kKeyBlock * sum_stride_;
    queries_ = scores_ + kStrip * kScoreStride;
    sums_ = queries_ + query_floats;
  }

  void run() {
    const std::int64_t visible = load_queries();
    for (std::int64_t key = 0; key < visible; key += kKeyBlock) {
      const std::int64_t count = std::min(kKeyBlock, visible - key);
      if (!streams()) {
        add_packed(key, count);
      } else if (a_.key.dtype == DType::fp32) {
        add_streamed<float>(key, count);
      } else {
        add_streamed<Half>(key, count);
      }
    }
    for (std::int64_t row = 0; row < rows_; ++row) {
      scale_row(sums_ + row * sum_stride_, 1 / state_[row].total, state_[row].output,
                a_.value_depth);
    }
  }

 private:
  struct Query {
    const float* mask;
    float* output;
    std::int64_t visible;
    float largest;
    float total;
  };

  /// Returns how many keys any of them sees.
  std::int64_t load_queries() {
    std::int64_t most = 0;
    for (std::int64_t row = 0; row < rows_; ++row) {
      const Head& head = heads_[(first_ + row) / a_.queries];
      const std::int64_t index = (first_ + row) % a_.queries;
      if (row == 0 || index == 0) {
        load_block(a_.query.moved(head.query).at(index, 0),
                   std::min(rows_ - row, a_.queries - index), a_.depth, queries_ + row * a_.depth,
                   a_.depth);
      }
      Query& query = state_[row];
      query = {nullptr, a_.output + head.output + index * a_.output_stride, a_.keys,
               std::numeric_limits<float>::lowest(), 0};
      if (a_.mask != nullptr) {
        query.mask = a_.mask + head.mask + index * a_.mask_stride;
        // With every key masked, none outweighs the rest, so none may be skipped.
        if (const std::int64_t length = unmasked_length(query.mask, a_.keys))
          query.visible = length;
      }
      most = std::max(most, query.visible);
    }
    if (a_.scale != 1) scale_row(queries_, a_.scale, queries_, rows_ * a_.depth);
    return most;
  }

  /// A few queries, as in decoding, wait on memory, and gain nothing from packing the keys.
  bool streams() const {
    return a_.group * a_.queries <= 8 && a_.key.dtype == a_.value.dtype &&
           (a_.key.dtype == DType::fp32 || a_.key.dtype == DType::fp16) &&
           a_.key.column_stride == 1 && a_.value.column_stride == 1 && a_.depth % kLanes == 0 &&
           a_.value_depth % kLanes == 0;
  }

  template <class T>
  void add_streamed(std::int64_t key, std::int64_t count) {
    const std::int64_t rows = rows_;
    const std::int64_t depth = a_.depth;
    stream<T>(a_.key.moved(heads_->key).at(key, 0), count, depth,
              [=, queries = queries_, scores = scores_](std::int64_t j, const T* line) HWY_ATTR {
                for (std::int64_t row = 0; row < rows; ++row) {
                  Vector sum = zeros();
                  for (std::int64_t i = 0; i < depth; i += kLanes) {
                    sum = hn::MulAdd(load(queries + row * depth + i), load_wide(line + i), sum);
                  }
                  scores[row * kScoreStride + j] = sum_of_lanes(sum);
                }
              });
    weigh(0, rows, key, count);
    if (key == 0) std::fill_n(sums_, rows * sum_stride_, 0.0F);
    const std::int64_t width = a_.value_depth;
    stream<T>(a_.value.moved(heads_->value).at(key, 0), count, width,
              [=, all = sums_, stride = sum_stride_, scores = scores_](std::int64_t j,
                                                                       const T* line) HWY_ATTR {
                for (std::int64_t row = 0; row < rows; ++row) {
                  const Vector weight = splat(scores[row * kScoreStride + j]);
                  float* const sums = all + row * stride;
                  for (std::int64_t i = 0; i < width; i += kLanes) {
                    store(hn::MulAdd(weight, load_wide(line + i), load(sums + i)), sums + i);
                  }
                }
              });
  }

  void add_packed(std::int64_t key, std::int64_t count) {
    load_panels(a_.key.moved(heads_->key).at(key, 0).transposed(), a_.depth, count, keys_);
    load_panels(a_.value.moved(heads_->value).at(key, 0), count, a_.value_depth, values_);
    for (std::int64_t row = 0; row < rows_; row += kStrip) {
      add_strip(row, std::min(kStrip, rows_ - row), key, count);
    }
  }

  void add_strip(std::int64_t row, std::int64_t rows, std::int64_t key, std::int64_t loaded) {
    std::int64_t count = 0;
    for (std::int64_t i = row; i < row + rows; ++i) {
      count = std::max(count, std::min(loaded, state_[i].visible - key));
    }
    if (count == 0) return;
    for (std::int64_t column = 0; column < count; column += kPanelWidth) {
      multiply_panel({queries_ + row * a_.depth, a_.depth, keys_ + column * a_.depth,
                      scores_ + column, kScoreStride, rows, kPanelWidth, a_.depth});
    }
    weigh(row, rows, key, count);
    for (std::int64_t column = 0; column < a_.value_depth; column += kPanelWidth) {
      multiply_panel({scores_, kScoreStride, values_ + column * loaded,
                      sums_ + row * sum_stride_ + column, sum_stride_, rows, kPanelWidth, count,
                      key > 0});
    }
  }

  /// Turns a strip's scores into weights, each relative to its query's largest score so far.
  void weigh(std::int64_t row, std::int64_t rows, std::int64_t key, std::int64_t count) {
    // Two passes, so that no row's exponentials wait for its maximum.
    const std::int64_t padded = round_up(count, 2 * kLanes);
    for (std::int64_t i = 0; i < rows; ++i) {
      raise_largest(row + i, scores_ + i * kScoreStride, key, count, padded);
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      Query& query = state_[row + i];
      query.total += exponentiate_vectors(scores_ + i * kScoreStride, query.largest, padded);
    }
  }

  /// Masks one query's new scores, and shrinks its sums if one of them is the largest yet.
  HWY_INLINE void raise_largest(std::int64_t row, float* scores, std::int64_t key,
                                std::int64_t count, std::int64_t padded) {
    Query& query = state_[row];
    const std::int64_t seen = std::clamp<std::int64_t>(query.visible - key, 0, count);
    const float largest =
        mask_scores(scores, query.mask != nullptr ? query.mask + key : nullptr, seen, padded);
    if (!(largest > query.largest)) return;
    if (key > 0) {
      const float shrink = hn::GetLane(exp_bounded(splat(query.largest - largest)));
      scale_row(sums_ + row * sum_stride_, shrink, sums_ + row * sum_stride_, sum_stride_);
      query.total *= shrink;
    }
    query.largest = largest;
  }

  static HWY_INLINE float exponentiate_vectors(float* scores, float largest, std::int64_t count) {
    Vector total = zeros();
    for (std::int64_t i = 0; i < count; i += 2 * kLanes) {
      const Vector even = exp_bounded(load(scores + i) - splat(largest));
      const Vector odd = exp_bounded(load(scores + i + kLanes) - splat(largest));
      store(even, scores + i);
      store(odd, scores + i + kLanes);
      total += even + odd;
    }
    return sum_of_lanes(total);
  }

  const Attention& a_;
  const Head* heads_;
  std::int64_t first_;
  std::int64_t rows_;
  std::int64_t sum_stride_;
  float* keys_;
  float* values_;
  float* scores_;
  float* queries_;
  float* sums_;
  std::array<Query, Attention::kMostQueries> state_;
};

}  // namespace

void attend_queries(const Attention& attention, std::int64_t group, std::int64_t first,
                    std::int64_t rows) {
  QueryBlock(attention, &attention.heads[group * attention.group], first, rows).run();
}

}  // namespace milane::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace milane::kernels::simd {

HWY_EXPORT(attend_queries);

void attend(const Attention& attention, ThreadPool& pool) {
  const std::int64_t groups = std::ssize(attention.heads) / attention.group;
  const std::int64_t rows = attention.group * attention.queries;
  // Four tasks a thread even out heads that see different numbers of keys.
  const std::int64_t share = ceil_div(rows, ceil_div(4 * pool.size(), groups));
  const std::int64_t part =
      even_part(rows, std::clamp(share, Attention::kStrip, Attention::kMostQueries), kTileRows);
  const std::int64_t parts = ceil_div(rows, part);
  const std::int64_t work = part * attention.keys * (attention.depth + attention.value_depth);
  const auto run = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t first = task % parts * part;
      HWY_DYNAMIC_DISPATCH(attend_queries)
      (attention, task / parts, first, std::min(part, rows - first));
    }
  };
  pool.run_ranges(groups * parts, ceil_div(1 << 16, work), run);
}

}  // namespace milane::kernels::simd
#endif

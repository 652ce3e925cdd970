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
#include "kernels/simd/rows.h"

namespace milane::kernels::simd {
namespace {

// A block of keys, one of values and a strip of scores take about 200 KiB at a depth of 64.
constexpr std::int64_t kKeyBlock = 256;
constexpr std::int64_t kStrip = 8 * kTileRows;
constexpr std::int64_t kScoreStride = kKeyBlock + 16;
// Enough queries to make packing the keys a hundredth of the work.
constexpr std::int64_t kMostQueries = 8 * kStrip;

void scale_row(const float* from, float factor, float* to, std::int64_t count) {
  const std::array<Operand, 2> operands{{{from}, {&factor, true}}};
  apply(Operation::multiply, operands.data(), to, count);
}

/// Some queries of one group of heads, numbered head after head.
class QueryBlock {
 public:
  QueryBlock(const Attention& attention, const Head* heads, std::int64_t first, std::int64_t rows)
      : a_(attention),
        heads_(heads),
        first_(first),
        rows_(rows),
        width_(panel_width()),
        sum_stride_(round_up(a_.value_depth, width_)) {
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
      load_panels(a_.key.moved(heads_->key).at(key, 0).transposed(), a_.depth, count, keys_);
      load_panels(a_.value.moved(heads_->value).at(key, 0), count, a_.value_depth, values_);
      for (std::int64_t row = 0; row < rows_; row += kStrip) {
        add_strip(row, std::min(kStrip, rows_ - row), key, count);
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
      load_block(a_.query.moved(head.query).at(index, 0), 1, a_.depth, queries_ + row * a_.depth,
                 0);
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

  void add_strip(std::int64_t row, std::int64_t rows, std::int64_t key, std::int64_t loaded) {
    std::int64_t count = 0;
    for (std::int64_t i = row; i < row + rows; ++i) {
      count = std::max(count, std::min(loaded, state_[i].visible - key));
    }
    if (count == 0) return;
    for (std::int64_t column = 0; column < count; column += width_) {
      multiply_panel({queries_ + row * a_.depth, a_.depth, keys_ + column * a_.depth,
                      scores_ + column, kScoreStride, rows, width_, a_.depth});
    }
    for (std::int64_t i = 0; i < rows; ++i) weigh(row + i, scores_ + i * kScoreStride, key, count);
    for (std::int64_t column = 0; column < a_.value_depth; column += width_) {
      multiply_panel({scores_, kScoreStride, values_ + column * loaded,
                      sums_ + row * sum_stride_ + column, sum_stride_, rows, width_, count,
                      key > 0});
    }
  }

  /// Turns one query's scores into weights relative to its largest score so far.
  void weigh(std::int64_t row, float* scores, std::int64_t key, std::int64_t count) {
    Query& query = state_[row];
    const std::int64_t seen = std::clamp<std::int64_t>(query.visible - key, 0, count);
    std::fill(scores + seen, scores + count, 0.0F);
    if (seen == 0) return;
    if (query.mask != nullptr) {
      const std::array<Operand, 2> operands{{{scores}, {query.mask + key}}};
      apply(Operation::add, operands.data(), scores, seen);
    }
    if (const float largest = reduce_row(Reduction::maximum, scores, seen);
        largest > query.largest) {
      if (key > 0) {
        const float shrink = std::exp(query.largest - largest);
        float* const sums = sums_ + row * sum_stride_;
        scale_row(sums, shrink, sums, sum_stride_);
        query.total *= shrink;
      }
      query.largest = largest;
    }
    query.total += exponentiate(scores, query.largest, scores, seen);
  }

  const Attention& a_;
  const Head* heads_;
  std::int64_t first_;
  std::int64_t rows_;
  std::int64_t width_;
  std::int64_t sum_stride_;
  float* keys_;
  float* values_;
  float* scores_;
  float* queries_;
  float* sums_;
  std::array<Query, kMostQueries> state_;
};

}  // namespace

void attend(const Attention& attention, ThreadPool& pool) {
  const std::int64_t groups = std::ssize(attention.heads) / attention.group;
  const std::int64_t rows = attention.group * attention.queries;
  // Four tasks a thread even out heads that see different numbers of keys.
  const std::int64_t share = std::max(kStrip, ceil_div(rows, ceil_div(4 * pool.size(), groups)));
  const std::int64_t part = even_part(rows, std::min(share, kMostQueries), kTileRows);
  const std::int64_t parts = ceil_div(rows, part);
  const std::int64_t work = part * attention.keys * (attention.depth + attention.value_depth);
  pool.run_ranges(groups * parts, ceil_div(1 << 16, work),
                  [&](std::int64_t begin, std::int64_t end) {
                    for (std::int64_t task = begin; task < end; ++task) {
                      const std::int64_t first = task % parts * part;
                      QueryBlock(attention, &attention.heads[task / parts * attention.group], first,
                                 std::min(part, rows - first))
                          .run();
                    }
                  });
}

}  // namespace milane::kernels::simd

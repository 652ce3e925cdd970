#include "engine/numerics/product.h"

#include <algorithm>
#include <mutex>
#include <string>

#include "base/hash.h"
#include "engine/numerics/rounding.h"
#include "engine/numerics/tile.h"
#include "kernels/simd/machine.h"

namespace milane::engine::numerics {
namespace {

// The multiply-adds, or elements to pack, that are worth waking a thread for: some 10 us.
constexpr std::int64_t kProductsPerTask = 1 << 17;
constexpr std::int64_t kPackedPerTask = 1 << 14;

}  // namespace

/// The columns of a product, packed for the kernel.
class Panels {
 public:
  Panels(const Matrix& matrix, ThreadPool& pool)
      : width_(panel_lines()),
        depth_(matrix.depth.size()),
        chunks_(ceil_div(depth_, kChunk)),
        count_(ceil_div(matrix.lines.size(), width_)),
        halves_(Tensor::uninitialized(DType::fp16, {count_, depth_, width_})),
        summaries_(count_ * chunks_) {
    Half* halves = halves_.mutable_values<Half>().data();
    const std::int64_t grain = ceil_div(kPackedPerTask, width_ * (depth_ + 1));
    pool.run_ranges(count_, grain, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        pack_panel(matrix, i * width_, halves + i * depth_ * width_,
                   summaries_.data() + i * chunks_);
      }
    });
  }

  /// All of `rows` times all panels.
  void multiply(const Matrix& rows, const Destination& to, ThreadPool& pool) const {
    // A block of prepared rows takes half of the second-level cache, and the panels stream by it.
    const auto tile_bytes = static_cast<std::int64_t>((chunks_ + 1) * sizeof(RowChunk));
    const std::int64_t block =
        kTileRows * std::clamp<std::int64_t>(kernels::simd::caches().level2 / 2 / tile_bytes, 2, 8);
    const std::int64_t blocks = ceil_div(rows.lines.size(), block);
    // With few blocks, threads share the panels of each instead.
    const std::int64_t work = std::min(block, rows.lines.size()) * depth_ * count_ * width_;
    const std::int64_t parts = std::max<std::int64_t>(
        1, std::min({ceil_div(4 * (pool.size() - 1), std::max<std::int64_t>(blocks, 1)), count_ / 8,
                     work * 4 / kProductsPerTask}));
    const std::int64_t grain = ceil_div(kProductsPerTask, work + 1);
    pool.run_ranges(blocks * parts, grain, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t first = task / parts * block;
        const std::int64_t part = task % parts;
        multiply_block(rows, first, std::min(block, rows.lines.size() - first),
                       count_ * part / parts, count_ * (part + 1) / parts, to);
      }
    });
  }

 private:
  void multiply_block(const Matrix& rows, std::int64_t first, std::int64_t count,
                      std::int64_t first_panel, std::int64_t end_panel,
                      const Destination& to) const {
    constexpr auto kFloatsInChunk = static_cast<std::int64_t>(sizeof(RowChunk) / sizeof(float));
    const std::int64_t tile_count = ceil_div(count, kTileRows);
    auto* tiles = reinterpret_cast<RowChunk*>(kernels::simd::scratch(
        kernels::simd::Scratch::task, tile_count * chunks_ * kFloatsInChunk));
    for (std::int64_t i = 0; i < tile_count; ++i) {
      prepare_tile(rows, first + i * kTileRows, tiles + i * chunks_);
    }
    const Half* halves = halves_.values<Half>().data();
    for (std::int64_t i = first_panel; i < end_panel; ++i) {
      multiply_strip({tiles, first, count, halves + i * depth_ * width_,
                      summaries_.data() + i * chunks_, i * width_, depth_},
                     to);
    }
  }

  std::int64_t width_;
  std::int64_t depth_;
  std::int64_t chunks_;
  std::int64_t count_;
  Tensor halves_;
  std::vector<PanelChunk> summaries_;
};

namespace {

/// Each program reads its own copy of a weight file, so panels are found by their content.
std::shared_ptr<const Panels> shared_panels(const std::string& digest, const Matrix& matrix,
                                            ThreadPool& pool) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Panels>> known;
  static std::size_t sweep_at = 0;
  const std::scoped_lock lock(mutex);
  if (known.size() >= sweep_at) {
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
    sweep_at = 2 * known.size() + 64;
  }
  std::shared_ptr<const Panels> panels = known[digest].lock();
  if (!panels) known[digest] = panels = std::make_shared<const Panels>(matrix, pool);
  return panels;
}

/// Whether `x` is the better operand to pack: a panel should be full, and is best packed once.
bool packs_better(const Product::Side& x, const Product::Side& weight) {
  const std::int64_t few = panel_lines() / 2;
  if (std::min(x.lines.size(), weight.lines.size()) < few && !weight.is_constant) {
    return x.lines.size() > weight.lines.size();
  }
  if (weight.lines.size() < few) return x.lines.size() >= few;
  return x.is_constant && !weight.is_constant;
}

void multiply_single_taps(const Matrix& rows, const Matrix& columns, const Destination& to) {
  for (std::int64_t i = 0; i < rows.lines.size(); ++i) {
    const double a = read(rows.data[rows.lines[i] + rows.depth[0]]);
    for (std::int64_t j = 0; j < columns.lines.size(); ++j) {
      const double b = read(columns.data[columns.lines[j] + columns.depth[0]]);
      const double bias = to.bias != nullptr ? read(to.bias[to.bias_by_row ? i : j]) : 0;
      to.data[to.rows[i] + to.columns[j]] = round_result((a == 0 || b == 0 ? 0 : a * b) + bias);
    }
  }
}

}  // namespace

Product::Product(Side x, Side weight, Offsets batches, bool accumulates)
    : swapped_(packs_better(x, weight)),
      rows_(std::move(x)),
      columns_(std::move(weight)),
      batches_(std::move(batches)),
      accumulates_(accumulates) {
  if (swapped_) std::swap(rows_, columns_);
}

void Product::run(const Tensor& x, const Tensor& weight, const Half* bias, Half* results,
                  ThreadPool& pool) {
  const Tensor& packed = swapped_ ? x : weight;
  if (columns_.is_constant && accumulates_ && packed_.empty()) pack_constant(packed, pool);
  const Half* rows = (swapped_ ? weight : x).values<Half>().data();
  const Half* columns = packed.values<Half>().data();
  const auto run_batches = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) run_batch(i, rows, columns, bias, results, pool);
  };
  if (batches_.size() < 2 * pool.size()) return run_batches(0, batches_.size());
  const std::int64_t work = (rows_.lines.size() + 8) * columns_.lines.size() * rows_.depth.size();
  pool.run_ranges(batches_.size(), ceil_div(kProductsPerTask, work + 1), run_batches);
}

void Product::pack_constant(const Tensor& operand, ThreadPool& pool) {
  Hasher content;
  content.add(operand).add(panel_lines());
  content.add(std::as_bytes(columns_.lines.values())).add(std::as_bytes(columns_.depth.values()));
  decltype(packed_) packed;
  for (const std::int64_t start : columns_.batches.values()) {
    const Matrix matrix{operand.values<Half>().data() + start, columns_.lines, columns_.depth};
    packed[start] = shared_panels(Hasher(content).add(start).hex(), matrix, pool);
  }
  packed_ = std::move(packed);
}

void Product::run_batch(std::int64_t batch, const Half* rows, const Half* columns, const Half* bias,
                        Half* results, ThreadPool& pool) const {
  const Matrix left{rows + rows_.batches[batch], rows_.lines, rows_.depth};
  const Matrix right{columns + columns_.batches[batch], columns_.lines, columns_.depth};
  if (bias != nullptr) bias += batch * (swapped_ ? rows_ : columns_).lines.size();
  const Destination to{results + batches_[batch], rows_.results, columns_.results, bias, swapped_};
  if (!accumulates_) {
    multiply_single_taps(left, right, to);
  } else if (columns_.is_constant) {
    packed_.at(columns_.batches[batch])->multiply(left, to, pool);
  } else {
    Panels(right, pool).multiply(left, to, pool);
  }
}

}  // namespace milane::engine::numerics

#include "devices/cpu/plan/weights.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "base/hash.h"
#include "base/mapping.h"
#include "base/shape.h"

namespace milane::devices::cpu {
namespace {

/// The tensors that a packed matrix is made from: data, and then any scales and zero points.
struct WeightSource {
  std::vector<Tensor> tensors;
  Shape blocks;  ///< The scales' [column blocks, row blocks].
  bool scales_by_rows = false;
};

/// Integer weights that the kernels can use as they are.
std::optional<WeightSource> quantized_source(const mil::Value& value,
                                             const simd::WeightLayout& layout,
                                             const Constants& constants) {
  if (!is_quantized(value) || value.rank() < 2) return std::nullopt;
  const mil::Op& op = *value.producer;
  const bool affine = op.kind == "constexpr_affine_dequantize";
  const mil::Value& data = op.input(affine ? "quantized_data" : "data");
  const mil::Value* zero = op.find(affine ? "zero_point" : "offset");
  Shape blocks = op.input("scale").shape();
  if (affine) {
    const std::int64_t count = std::max(element_count(blocks), element_count(zero->shape()));
    blocks.assign(value.rank(), 1);
    blocks[normalize_axis(op.integer("axis"), value.rank())] = count;
  }
  if (!is_integer(data.dtype()) || product(blocks, 2, blocks.size()) != 1) return std::nullopt;

  const bool by_columns = layout.channel_stride == layout.taps && value.dim(1) == layout.channels &&
                          layout.column_stride == layout.channels * layout.taps;
  if (!by_columns && (layout.matrices > 1 || layout.taps > 1)) return std::nullopt;
  WeightSource source{{constants.tensor(data), constants.tensor(op.input("scale"))},
                      {blocks[by_columns ? 0 : 1], blocks[by_columns ? 1 : 0]},
                      !by_columns};
  const std::int64_t depth = layout.channels / source.blocks[1];
  if (source.blocks[1] > 1 && (layout.taps > 1 || depth % 2 != 0)) return std::nullopt;
  if (zero != nullptr) source.tensors.push_back(constants.tensor(*zero));
  return source;
}

/// One number for each block, as fp32 [column blocks, row blocks].
Tensor block_table(const Tensor& numbers, const WeightSource& source) {
  if (numbers.size() == 1) return Tensor::full(DType::fp32, source.blocks, numbers.at(0));
  const Tensor given = numbers.to(DType::fp32);
  if (!source.scales_by_rows) return given.reshaped(source.blocks);
  Tensor table = Tensor::uninitialized(DType::fp32, source.blocks);
  simd::load_block({given.bytes().data(), 1, table.dim(0)}, table.dim(0), table.dim(1),
                   table.mutable_values<float>().data(), table.dim(1));
  return table;
}

std::optional<simd::WeightScales> scales_of(const WeightSource& source) {
  if (source.tensors.size() == 1) return std::nullopt;
  simd::WeightScales scales{block_table(source.tensors[1], source)};
  if (source.tensors.size() == 3) {
    const Tensor zeros = block_table(source.tensors[2], source);
    const auto values = zeros.values<float>();
    if (std::ranges::count(values, 0.0F) != std::ssize(values)) scales.zeros = zeros;
  }
  return scales;
}

/// The process's packed matrices. It keeps neither them nor their sources alive.
class PackedCache {
 public:
  static PackedCache& instance() {
    static PackedCache cache;
    return cache;
  }

  Packed find_or_make(const WeightSource& source, const simd::WeightLayout& layout,
                      FunctionRef<Packed()> make) {
    Key key{{}, source.blocks, layout, simd::panel_width()};
    Entry fresh;
    for (const Tensor& tensor : source.tensors) {
      // A tensor in memory may have been changed since it was packed.
      const std::uint64_t content = is_mapped(tensor) ? 0 : Hasher().add(tensor.bytes()).value();
      std::get<0>(key).emplace_back(tensor.bytes().data(), tensor.dtype(), content);
      fresh.owners.emplace_back(tensor.owner());
    }
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return !entry.second.get(); });
      sweep_at_ = 2 * entries_.size() + 64;
    }
    Entry& entry = entries_[key];
    if (Packed found = entry.get()) return found;
    Packed made = make();
    fresh.packed = made;
    entry = std::move(fresh);
    return made;
  }

 private:
  using Identity = std::tuple<const void*, DType, std::uint64_t>;
  using Key = std::tuple<std::vector<Identity>, Shape, simd::WeightLayout, std::int64_t>;

  struct Entry {
    // An address names a tensor only for as long as its owner lives.
    std::vector<std::weak_ptr<const void>> owners;
    std::weak_ptr<const simd::PackedMatrix> packed;

    Packed get() const {
      const auto expired = [](const auto& owner) { return owner.expired(); };
      return std::ranges::any_of(owners, expired) ? nullptr : packed.lock();
    }
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace

bool is_quantized(const mil::Value& value) {
  const mil::Op* op = Constants::before_widening(value).producer;
  return op != nullptr && (op->kind == "constexpr_affine_dequantize" ||
                           op->kind == "constexpr_blockwise_shift_scale");
}

Packed Weights::pack(const mil::Value& value, const simd::WeightLayout& layout) {
  const mil::Value& narrow = Constants::before_widening(value);
  Packed& packed = packed_[{&narrow, layout}];
  if (packed) return packed;
  std::optional<WeightSource> source = quantized_source(narrow, layout, constants_);
  if (!source) source = WeightSource{{constants_.tensor(narrow)}};
  packed = PackedCache::instance().find_or_make(*source, layout, [&] {
    return std::make_shared<const simd::PackedMatrix>(source->tensors[0], layout,
                                                      scales_of(*source), slabs_, pool_);
  });
  return packed;
}

}  // namespace milane::devices::cpu

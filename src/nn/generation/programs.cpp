#include "nn/generation/programs.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "base/numbers.h"
#include "nn/models/family.h"

namespace milane::nn {
namespace {

// The narrowest chip's limit on an axis other than the channels, so it holds in any layout.
constexpr std::int64_t kEngineTile = 16384;
// A decoder step of 32 layers is reported to fail on the engine, where one of 30 runs.
constexpr std::int64_t kMostEngineLayers = 30;

/// As few and as equal as `most` allows.
std::vector<Span> even_spans(std::int64_t total, std::int64_t most) {
  const std::int64_t size = ceil_div(total, ceil_div(total, std::max<std::int64_t>(most, 1)));
  std::vector<Span> spans;
  for (std::int64_t first = 0; first < total; first += size)
    spans.push_back({first, std::min(size, total - first)});
  return spans;
}

std::int64_t layer_half_bytes(const Config& config) {
  std::int64_t bytes = 0;
  for (const Parameter& parameter : parameters(config))
    if (parameter.layer == 0) bytes += 2 * element_count(parameter.shape);
  return bytes;
}

Shape cache_shape(Var fresh, std::int64_t rows) { return {1, fresh.dim(1), rows, fresh.dim(3)}; }

class CacheInState final : public KeyValueCache {
 public:
  CacheInState(Builder& b, std::int64_t rows)
      : rows_(rows),
        begin_(b.input("begin", DType::int32, {4})),
        end_(b.input("end", DType::int32, {4})) {}

  std::vector<KeysAndValues> extend(Builder& b, std::int64_t layer, KeysAndValues fresh) override {
    const auto update = [&](const std::string& port, Var rows) {
      const Var state = b.state(port, rows.dtype(), cache_shape(rows, rows_));
      const Var all =
          b.op("slice_update",
               {{"x", b.read_state(state)}, {"update", rows}, {"begin", begin_}, {"end", end_}});
      b.write_state(state, all);
      return all;
    };
    const std::vector<std::string> ports = cache_ports(layer);
    return {{update(ports[0], fresh.keys), update(ports[1], fresh.values)}};
  }

 private:
  std::int64_t rows_;
  Var begin_;
  Var end_;
};

class CacheInInputs final : public KeyValueCache {
 public:
  CacheInInputs(NamedVars& outputs, std::int64_t rows) : outputs_(outputs), rows_(rows) {}

  std::vector<KeysAndValues> extend(Builder& b, std::int64_t layer, KeysAndValues fresh) override {
    const auto past = [&](const std::string& port, Var rows) {
      outputs_.emplace_back(new_rows_port(port), rows);
      return b.input(port, rows.dtype(), cache_shape(rows, rows_));
    };
    const std::vector<std::string> ports = cache_ports(layer);
    return {{past(ports[0], fresh.keys), past(ports[1], fresh.values)}, fresh};
  }

 private:
  NamedVars& outputs_;
  std::int64_t rows_;
};

}  // namespace

Blueprint::Blueprint(const Config& config, bool engine, std::int64_t context,
                     std::int64_t program_bytes)
    : on_engine(engine),
      dtype(engine ? DType::fp16 : DType::fp32),
      // Each engine program holds its own copy of the weights, so there are fewer. Streaming them
      // takes as long as computing some 100 rows there, and some 8 on a CPU.
      buckets(engine ? Shape{1, 32, 128} : Shape{1, 8, 32, 128}),
      padding(engine ? 96 : 8) {
  std::erase_if(buckets, [&](std::int64_t rows) { return rows > context; });
  // On `cpu` idle rows are written too, past the last token.
  cache_rows = engine ? context : context + padding;
  if (!engine) {
    stages = {{0, config.layers}};
    heads = {{{0, config.vocabulary}}};
    return;
  }
  stages = even_spans(config.layers,
                      std::min(kMostEngineLayers, program_bytes / layer_half_bytes(config)));
  for (const Span part : even_spans(config.vocabulary, program_bytes / (2 * config.width))) {
    heads.push_back(even_spans(part.count, kEngineTile));
    for (Span& tile : heads.back()) tile.first += part.first;
  }
}

std::int64_t Blueprint::bucket_for(std::int64_t remaining) const {
  const auto above = std::lower_bound(buckets.begin(), buckets.end(), remaining);
  return above != buckets.end() && *above - remaining <= padding ? *above : *(above - 1);
}

std::vector<std::string> cache_ports(std::int64_t layer) {
  return {fmt::format("keys_{}", layer), fmt::format("values_{}", layer)};
}
std::string new_rows_port(const std::string& cache_port) { return "new_" + cache_port; }
std::string logits_port(Span tile) { return fmt::format("logits_{}", tile.first); }

Program build_stage(const Config& config, const Blueprint& blueprint, StoredWeights& weights,
                    Span layers, std::int64_t rows) {
  Builder b;
  const DType dtype = blueprint.dtype;
  Var x = b.input("x", dtype, {1, rows, config.width});
  Sequence sequence{.mask = b.input("mask", dtype, {1, 1, rows, blueprint.keys(rows)})};
  if (!config.rotary.empty()) {
    sequence.cos = b.input("cos", dtype, {1, 1, rows, config.head_width});
    sequence.sin = b.input("sin", dtype, sequence.cos.shape());
  }
  NamedVars outputs;
  std::unique_ptr<KeyValueCache> cache;
  if (blueprint.on_engine)
    cache = std::make_unique<CacheInInputs>(outputs, blueprint.cache_rows);
  else
    cache = std::make_unique<CacheInState>(b, blueprint.cache_rows);
  sequence.cache = cache.get();

  Blocks blocks{b, config, weights, sequence};
  for (std::int64_t i = 0; i < layers.count; ++i)
    x = config.family->layer(blocks, x, layers.first + i);
  outputs.emplace_back("y", x);
  return b.build(outputs);
}

Program build_head(const Config& config, const Blueprint& blueprint, StoredWeights& weights,
                   const std::vector<Span>& tiles, std::int64_t rows) {
  Builder b;
  Blocks blocks{b, config, weights};
  const Var x =
      config.family->final_norm(blocks, b.input("x", blueprint.dtype, {1, rows, config.width}));
  NamedVars outputs;
  for (const Span tile : tiles)
    outputs.emplace_back(logits_port(tile), weights.classify(b, x, tile.first, tile.count));
  return b.build(outputs);
}

}  // namespace milane::nn

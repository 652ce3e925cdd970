// The blocks of attention.

#include <algorithm>
#include <cmath>
#include <limits>

#include "nn/models/blocks.h"
#include "nn/models/rotary.h"

namespace milane::nn {
namespace {

/// Exchanges the halves of the last axis.
Var swap_halves(Builder& b, Var x) {
  const std::int64_t width = x.dim(-1);
  const std::int64_t half = width / 2;
  if (x.dtype() != DType::fp16)
    return b.concat({b.slice(x, -1, half, half), b.slice(x, -1, 0, half)}, -1);
  // Several chips get slices and joins of the last axis wrong; a product with 0s and 1s is safe.
  Tensor swap(DType::fp32, {width, width});
  for (std::int64_t i = 0; i < width; ++i)
    swap.mutable_values<float>()[i * width + (i + half) % width] = 1;
  return b.linear(x, b.constant(swap.to(DType::fp16), "swap_halves"));
}

/// The heads that share keys lie on an axis that broadcasts, so `cpu` fuses all of this.
Var attend_by_broadcast(Builder& b, Var queries, const KeysAndValues& all, Var mask) {
  const std::int64_t groups = all.keys.dim(0) * all.keys.dim(1);
  const Shape shared{groups, 1, all.keys.dim(2), all.keys.dim(3)};
  const Var grouped =
      b.reshape(queries, {groups, queries.dim(1) / all.keys.dim(1), queries.dim(2), shared[3]});
  const Var scores = b.matmul(grouped, b.reshape(all.keys, shared), false, true);
  return b.matmul(b.softmax(scores + mask), b.reshape(all.values, shared));
}

/// The heads that share keys are stacked as rows, since the engine wants equal batch axes. The
/// parts are joined as scores, which are far smaller than a cache.
Var attend_by_rows(Builder& b, Var queries, const std::vector<KeysAndValues>& parts, Var mask) {
  const std::int64_t batch = queries.dim(0);
  const std::int64_t kv_heads = parts[0].keys.dim(1);
  const std::int64_t rows = queries.dim(1) / kv_heads * queries.dim(2);
  const Var stacked = b.reshape(queries, {batch, kv_heads, rows, queries.dim(3)});
  std::vector<Var> scores;
  for (const KeysAndValues& part : parts)
    scores.push_back(b.matmul(stacked, part.keys, false, true));
  const Var joined = b.concat(scores, -1);
  const Var by_head = b.reshape(joined, {batch, queries.dim(1), queries.dim(2), joined.dim(3)});
  const Var shares = b.reshape(b.softmax(by_head + mask), joined.shape());

  Var sum;
  std::int64_t first = 0;
  for (const KeysAndValues& part : parts) {
    const Var term = b.matmul(b.slice(shares, -1, first, part.values.dim(2)), part.values);
    sum = sum ? sum + term : term;
    first += part.values.dim(2);
  }
  return sum;
}

}  // namespace

float masked_score(DType dtype) {
  // `cpu` skips keys at minus infinity. On the engine infinities do not behave as IEEE says.
  return dtype == DType::fp16 ? -30000.0F : -std::numeric_limits<float>::infinity();
}

Sequence causal_sequence(Builder& b, const Config& config, DType dtype, std::int64_t length) {
  Tensor mask = Tensor::full(DType::fp32, {1, 1, length, length}, masked_score(dtype));
  for (std::int64_t row = 0; row < length; ++row)
    std::fill_n(&mask.mutable_values<float>()[row * length], row + 1, 0.0F);
  Sequence sequence{.mask = b.constant(mask.to(dtype), "mask")};
  if (config.rotary.empty()) return sequence;

  Tensor cos(DType::fp32, {1, 1, length, config.head_width});
  Tensor sin(DType::fp32, cos.shape());
  fill_rotary(config.rotary, 0, cos.mutable_values<float>(), sin.mutable_values<float>());
  sequence.cos = b.constant(cos.to(dtype), "cos");
  sequence.sin = b.constant(sin.to(dtype), "sin");
  return sequence;
}

Var Blocks::split_heads(Var x) {
  const Shape split{x.dim(0), x.dim(1), x.dim(2) / config.head_width, config.head_width};
  return b.transpose(b.reshape(x, split), {0, 2, 1, 3});
}

Var Blocks::rotate(Var heads) {
  const Var swapped = swap_halves(b, heads);
  return heads * sequence.cos + swapped * sequence.sin;
}

Var Blocks::attend(std::int64_t layer, Var queries, KeysAndValues fresh) {
  // Scaled before the product, which could otherwise leave fp16's range.
  const Var scaled = queries * (1 / std::sqrt(static_cast<double>(config.head_width)));
  const std::vector<KeysAndValues> parts =
      sequence.cache != nullptr ? sequence.cache->extend(b, layer, fresh) : std::vector{fresh};
  const Var heads = queries.dtype() != DType::fp16 && parts.size() == 1
                        ? attend_by_broadcast(b, scaled, parts[0], sequence.mask)
                        : attend_by_rows(b, scaled, parts, sequence.mask);
  return b.reshape(b.transpose(b.reshape(heads, queries.shape()), {0, 2, 1, 3}),
                   {queries.dim(0), queries.dim(2), queries.dim(1) * queries.dim(3)});
}

}  // namespace milane::nn

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "milane/buffer.h"

namespace milane::training {

/// The cross-entropy of the first rows of the logits against `targets`, summed, in fp32 whatever
/// their type. The logits lie side by side in `shards`. In the same pass, while a row is in the
/// cache, it is replaced by its gradient times `scale`.
double cross_entropy(const std::vector<Buffer>& shards, std::span<const std::int32_t> targets,
                     float scale, ThreadPool& pool);

}  // namespace milane::training

#include "train/network/loss.h"

#include <cmath>
#include <deque>
#include <numeric>

#include "kernels/simd/machine.h"
#include "kernels/simd/rows.h"
#include "kernels/simd/update.h"
#include "train/network/rows.h"

namespace milane::training {
namespace {

double row_loss(float* logits, std::int64_t count, std::int32_t target, float scale) {
  namespace simd = kernels::simd;
  const float largest = simd::reduce_row(simd::Reduction::maximum, logits, count);
  const double shortfall = largest - logits[target];
  const float sum = simd::exponentiate(logits, largest, logits, count);
  simd::blend(0, logits, scale / sum, logits, count);
  logits[target] -= scale;
  return shortfall + std::log(double{sum});
}

}  // namespace

double cross_entropy(const std::vector<Buffer>& shards, std::span<const std::int32_t> targets,
                     float scale, ThreadPool& pool) {
  std::deque<BufferRows> parts;
  std::int64_t count = 0;
  for (const Buffer& shard : shards) count += parts.emplace_back(shard, Access::write).width();
  const bool in_place = parts.size() == 1 && parts[0].dtype() == DType::fp32;

  std::vector<double> losses(targets.size());
  pool.run(std::ssize(targets), [&](std::int64_t row, int) {
    if (in_place) {
      losses[row] = row_loss(reinterpret_cast<float*>(parts[0][row]), count, targets[row], scale);
      return;
    }
    float* const whole = kernels::simd::scratch(kernels::simd::Scratch::task, count);
    const auto each_part = [&](auto transfer) {
      float* values = whole;
      for (const BufferRows& part : parts) {
        (part.*transfer)(row, values);
        values += part.width();
      }
    };
    each_part(&BufferRows::read);
    losses[row] = row_loss(whole, count, targets[row], scale);
    each_part(&BufferRows::write);
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace milane::training

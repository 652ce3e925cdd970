#include "nn/generation/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace milane::nn {
namespace {

template <typename Candidates>
double total_weight(const Candidates& candidates) {
  double total = 0;
  for (const auto& candidate : candidates) total += candidate.weight;
  return total;
}

}  // namespace

Sampler::Sampler(const SamplingOptions& options, std::uint64_t seed)
    : temperature_(options.temperature.value_or(0)),
      top_k_(options.top_k.value_or(0)),
      top_p_(options.top_p.value_or(1)),
      penalty_(options.repetition_penalty.value_or(1)),
      random_(seed) {
  if (!(temperature_ >= 0)) fail("the temperature is {}; it cannot be negative", temperature_);
  if (top_k_ < 0) fail("top-k is {}; it cannot be negative", top_k_);
  if (!(top_p_ >= 0 && top_p_ <= 1)) fail("top-p is {}; it must be from 0 to 1", top_p_);
  if (!(penalty_ >= 0.01 && penalty_ <= 100))
    fail("the repetition penalty is {}; it must be from 0.01 to 100", penalty_);
}

void Sampler::penalize(std::span<float> logits, std::span<const std::int32_t> history) const {
  std::vector<bool> seen(logits.size());
  const auto penalty = static_cast<float>(penalty_);
  for (const std::int32_t token : history) {
    if (seen[token]) continue;
    seen[token] = true;
    logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
}

std::span<const Sampler::Candidate> Sampler::likeliest(std::span<Candidate> all) const {
  // Ties go to the lower id, so that a seed gives the same text with every standard library.
  const auto likelier = [](const Candidate& a, const Candidate& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
  };
  if (top_k_ > 0 && top_k_ < std::ssize(all)) {
    std::partial_sort(all.begin(), all.begin() + top_k_, all.end(), likelier);
    all = all.first(top_k_);
  }
  if (top_p_ == 1) return all;

  // A heap yields the few that are needed without sorting the vocabulary.
  const auto rarer = [&](const Candidate& a, const Candidate& b) { return likelier(b, a); };
  double missing = top_p_ * total_weight(all);
  std::make_heap(all.begin(), all.end(), rarer);
  auto kept = all.end();
  while (kept != all.begin() && (missing > 0 || kept == all.end())) {
    std::pop_heap(all.begin(), kept--, rarer);
    missing -= kept->weight;
  }
  return all.last(all.end() - kept);
}

std::int32_t Sampler::pick(std::span<float> logits, std::span<const std::int32_t> history) {
  if (penalty_ != 1) penalize(logits, history);
  const auto best = std::max_element(logits.begin(), logits.end());
  if (temperature_ == 0) return static_cast<std::int32_t>(best - logits.begin());

  candidates_.clear();
  for (std::int32_t token = 0; token < std::ssize(logits); ++token)
    candidates_.push_back({std::exp((double{logits[token]} - *best) / temperature_), token});
  const std::span<const Candidate> kept = likeliest(candidates_);
  double draw = random_.uniform() * total_weight(kept);
  for (const Candidate& candidate : kept) {
    draw -= candidate.weight;
    if (draw < 0) return candidate.token;
  }
  return static_cast<std::int32_t>(best - logits.begin());  // Only rounding gets here.
}

}  // namespace milane::nn

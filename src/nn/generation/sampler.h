#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/random.h"
#include "milane/generate.h"

namespace milane::nn {

/// Picks tokens in transformers' order: the penalty, the temperature, top-k, then top-p.
class Sampler {
 public:
  /// What `options` leaves out has no effect. Throws for a value out of range.
  Sampler(const SamplingOptions& options, std::uint64_t seed);

  /// The logits are finite, and are changed. `history` lies inside the vocabulary.
  std::int32_t pick(std::span<float> logits, std::span<const std::int32_t> history);

 private:
  struct Candidate {
    double weight = 0;
    std::int32_t token = 0;
  };

  void penalize(std::span<float> logits, std::span<const std::int32_t> history) const;
  std::span<const Candidate> likeliest(std::span<Candidate> all) const;

  double temperature_;
  std::int64_t top_k_;
  double top_p_;
  double penalty_;
  Random random_;
  std::vector<Candidate> candidates_;
};

}  // namespace milane::nn

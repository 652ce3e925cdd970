#pragma once

#include <cstdint>
#include <optional>

#include "milane/train.h"
#include "train/data.h"
#include "train/network/network.h"
#include "train/ranks.h"
#include "train/source.h"
#include "train/state.h"

namespace milane::training {

/// The rate of a step, counted from 1.
double learning_rate(const TrainOptions& options, std::int64_t step);

/// The arithmetic of a run, with no files. Every rank makes the same calls.
class Trainer {
 public:
  /// `options.device` is not "auto".
  Trainer(const nn::Checkpoint& start, const TrainOptions& options, Ranks& ranks);

  /// Throws, with the weights unchanged, if the loss or a gradient is not finite.
  TrainStep step(const Corpus& data);
  /// The mean loss over `data`. Later steps are the same with and without it.
  double validate(const Corpus& data);

  /// Shares the tensors. It has no fingerprint.
  TrainingState state();
  /// From the first rank's `saved`, if it has one.
  void restore(const std::optional<TrainingState>& saved);

  std::int64_t steps() const { return optimizer_.state.steps; }
  const Variables& variables() const { return variables_; }
  Network& network() { return network_; }

 private:
  TrainOptions options_;
  Ranks& ranks_;
  Design design_;
  Variables variables_;
  Network network_;
  AdamW optimizer_;
};

}  // namespace milane::training

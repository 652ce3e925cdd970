#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "train/network/stage.h"

namespace milane::training {

/// Samples of `seq` + 1 tokens, one after another: at most a batch of them.
using Samples = std::span<const std::int32_t>;

/// A language model on a device, with its forward and backward passes. The embeddings and the loss
/// are the host's.
class Network {
 public:
  /// How one batch counts towards `Variables::gradients`.
  struct Share {
    float weight = 1;   ///< Of each token's loss.
    bool adds = false;  ///< To what is there.
    /// Given each gradient once it is complete, in a fixed order, on any thread.
    std::function<void(const Tensor&)> on_gradient;
  };

  /// With `accumulates`, `Share::adds` may be set, which on `cpu` costs a pass over the gradients.
  Network(const Design& design, const ModelOptions& options, bool accumulates,
          Variables& variables);

  // Both return the sum of the tokens' losses.
  double evaluate(Samples samples);
  double differentiate(Samples samples, const Share& share);

  /// Call once the trained weights have changed.
  void upload_weights();

  /// All that a result depends on besides the weights and the samples.
  std::vector<std::int32_t> scales();
  /// Ignores those of another design.
  void set_scales(std::span<const std::int32_t> numbers);

  Counters counters() const;
  std::uint64_t repeats();

 private:
  double forward(Samples samples, float gradient_scale);
  void embed(Samples samples);
  void add_embedding_gradients(Samples samples, float scale, const Share& share);
  void each_dispatch(FunctionRef<void(Dispatch&)> visit);

  Design design_;
  Variables& variables_;
  ThreadPool& pool_;
  LoadedPart layers_;
  LoadedPart head_;
  std::deque<Stage> stages_;  // The layers, and then the head.
  std::vector<Buffer> logits_;
  std::vector<nn::Parameter> tables_;  // The tokens' embedding, and the positions' if there is one.
};

}  // namespace milane::training

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "milane/model.h"
#include "train/network/programs.h"
#include "train/network/variables.h"

namespace milane::training {

/// A part, compiled once for all its stages.
struct LoadedPart {
  LoadedPart(Part programs, const ModelOptions& options);

  Part part;
  Model forward;
  Model backward;
  std::optional<Model> weight_gradients;
};

/// A bound pass. On the engine it is repeated until its scales suit the data.
class Dispatch {
 public:
  Dispatch(std::string name, Binding binding, const std::vector<Watch>& watches);

  /// Both the argument and the result are the power of two that the gradients are scaled by.
  int run(int incoming = 0);

  Scales scales;
  std::uint64_t repeats = 0;

 private:
  std::string name_;
  Binding binding_;
  bool is_scaled_;
};

/// One layer, or the head: a part with its weights and saved activations.
class Stage {
 public:
  struct Plan {
    std::int64_t layer = -1;  ///< -1 for the head.
    bool on_engine = false;
    /// Whether the backward pass may write straight into `Variables::gradients`.
    bool in_place = false;
  };

  /// `buffers` are those that it shares with its neighbours. It takes the other outputs of its
  /// backward pass from `passing`, and adds those that are not there.
  Stage(const LoadedPart& loaded, const Plan& plan, Variables& variables, NamedBuffers buffers,
        NamedBuffers& passing, ThreadPool& pool);

  const Buffer& buffer(const std::string& port) const { return buffers_.at(port); }
  Dispatch& forward() { return *forward_; }
  Dispatch& backward() { return *backward_; }

  /// Gives the engine the trained weights as they are now.
  void upload_weights() const;
  /// After `backward`: sets the weights' gradients to `scale` times its results, or adds those.
  void collect_gradients(float scale, bool adds) const;
  /// The parameters that it trains, each once.
  const std::vector<std::string>& trained() const { return trained_; }

 private:
  struct Link {
    Tensor host;
    Buffer device;
    std::span<const float> centre;
  };

  void link(const Slot& slot, const Model& model, const Plan& plan, Variables& variables);
  Binding bind(const Model& model, NamedBuffers& spare_outputs);

  ThreadPool& pool_;
  NamedBuffers buffers_;
  std::vector<std::string> trained_;
  std::vector<float> classifier_centre_;
  std::vector<Link> uploads_;
  std::vector<std::pair<std::string, Tensor>> collected_;
  std::optional<Dispatch> forward_;
  std::optional<Dispatch> backward_;
  std::optional<Binding> weight_gradients_;
};

}  // namespace milane::training

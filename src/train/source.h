#pragma once

#include <filesystem>
#include <string>

#include "milane/train.h"
#include "nn/generation/prompts.h"
#include "nn/models/parameters.h"
#include "train/network/programs.h"

namespace milane::training {

/// What MODEL names.
struct Source {
  std::string name;                 ///< A path is made absolute.
  nn::Checkpoint checkpoint;        ///< Without tensors, for a preset or a `config.json`.
  std::filesystem::path tokenizer;  ///< Its `tokenizer.json`, or empty.

  /// With the chat template and the special tokens that lie beside it.
  nn::Prompter load_tokenizer() const;
  /// Differs between models, and between the frozen weights that the options would give them.
  std::string fingerprint(const TrainOptions& options) const;
};

Source open_source(const std::string& model, const TrainOptions& options, bool with_weights = true);

/// The programs that `options` call for, whose `seq` may be 0.
Design design_for(const nn::Config& config, const TrainOptions& options, bool on_engine);

}  // namespace milane::training

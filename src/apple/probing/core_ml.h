#pragma once

// Core ML's public route, only to measure what it costs.

#include <string>

#include "apple/objc.h"
#include "base/file.h"
#include "milane/tensor.h"

namespace milane::apple {

/// A package with one fp16 input and one fp16 output. What Core ML declines throws `Failure`.
class CoreMlModel {
 public:
  /// With `use_engine`, Core ML chooses between the engine and the CPU; else it keeps to the CPU.
  CoreMlModel(const fs::path& package, bool use_engine);

  /// Like `Model::predict`, from the host's memory to a new tensor.
  Tensor predict(const std::string& input, const Tensor& value, const std::string& output) const;

 private:
  TemporaryFolder folder_;
  Owned model_;
};

}  // namespace milane::apple

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "milane/train.h"

namespace milane::testing {

/// A tiny model's config, tokens that can be learnt, and options for a short run on them.
struct Sandbox {
  explicit Sandbox(std::string_view family = "llama", std::string_view changes = "{}");

  /// With `options`, into the folder of that name.
  TrainResult run(const std::string& name);
  /// The gradients of the first step from `model`, on that device.
  NamedTensors gradients(const std::string& device);
  std::string error();

  void write_tokens(const std::vector<std::uint16_t>& tokens) const;
  Tensor file(const std::string& name) const { return map_file(folder / name); }

  TemporaryFolder folder;
  std::string model;
  TrainOptions options;
};

}  // namespace milane::testing

#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "milane/export.h"
#include "milane/port.h"

namespace milane {

namespace mil {
struct Module;
}

/// Weight files by the path that follows "@model_path/" in MIL text, each as a uint8 tensor.
using WeightFiles = NamedTensors;

struct LoadOptions {
  /// If false, a program whose weight files are absent loads, but cannot run.
  bool require_weights = true;
};

/// A verified, immutable MIL program. Copies are cheap, and safe to use from any thread.
class MILANE_API Program {
 public:
  /// Reads an `.mlpackage`, `.mlmodelc`, `.mlmodel` or `.mil`, or a folder that holds `model.mil`.
  static Program load(const std::filesystem::path& path, const LoadOptions& options = {});
  static Program parse(std::string_view text, const WeightFiles& weights = {},
                       const LoadOptions& options = {});
  /// Writes the format that the extension names, whole or not at all.
  void save(const std::filesystem::path& path) const;
  /// As MIL text.
  std::string text() const;

  std::vector<std::string> functions() const;
  /// An empty name means the default function.
  std::vector<Port> inputs(std::string_view function = {}) const;
  std::vector<Port> outputs(std::string_view function = {}) const;
  std::vector<Port> states(std::string_view function = {}) const;

  /// The IR, for the library's own use.
  explicit Program(std::shared_ptr<const mil::Module> module) : module_(std::move(module)) {}
  const mil::Module& module() const { return *module_; }

 private:
  std::shared_ptr<const mil::Module> module_;
};

}  // namespace milane

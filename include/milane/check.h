#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "milane/diagnostic.h"
#include "milane/export.h"
#include "milane/model.h"
#include "milane/program.h"

namespace milane {

struct CheckOptions {
  /// Empty for the chip that a folder was compiled for, or else for m1 and m5, the best studied.
  std::vector<std::string> targets;
  /// "direct" or "coreml". Empty for "coreml" if the model is a Core ML bundle, else "direct".
  std::string route;
  std::string function;  ///< Empty for the default one.
  NamedShapes shapes;    ///< For flexible inputs, if not their default.
  /// Real data, which then decide the rules that depend on values. This needs the weights.
  NamedTensors inputs;
  std::vector<std::string> input_files;  ///< The same, as `--input` names them.

  Level fail_on = Level::error;
  std::vector<std::string> allow;  ///< Rules to leave out.
  double min_engine_share = 0;
};

struct MILANE_API CheckResult {
  /// A diagnostic, and the other places where it repeats.
  struct Group {
    Diagnostic diagnostic;
    std::vector<Diagnostic> repeats;
    std::vector<std::string> targets;  ///< Empty for a fault of the program on any chip.
    bool mended = false;               ///< By `compile`, on the direct route.
  };
  struct Target {
    std::string name;
    bool inferred = false;  ///< Its limits are taken from another chip's.
    /// On the direct route, what `compile` makes of the program; through Core ML, a prediction.
    std::optional<Placement> placement;
    std::string why_not_placed;
  };

  std::string route;
  std::vector<Group> groups;  ///< The worst first.
  std::vector<Target> targets;
  std::vector<std::string> failures;  ///< Each way in which the options' demands are not met.

  bool passed() const { return failures.empty(); }
  std::string diagnostics_text() const;
  /// The placement and the verdict.
  std::string summary_text() const;
  std::string text() const { return diagnostics_text() + summary_text(); }
  std::string json() const;
};

/// Says whether a model will run on the engine, and if not, why. It needs no weight files. An
/// invalid program is a result; only what cannot be read at all throws.
MILANE_API CheckResult check(const std::filesystem::path& model, const CheckOptions& options = {});
MILANE_API CheckResult check(const Program& program, const CheckOptions& options = {});

}  // namespace milane

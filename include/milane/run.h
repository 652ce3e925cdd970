#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "milane/export.h"
#include "milane/model.h"

namespace milane {

struct RunOptions {
  ModelOptions model;
  /// "X.npz", "NAME=X.npy" or "NAME=X.png". With none, the inputs are seeded.
  std::vector<std::string> inputs;
  std::filesystem::path output;  ///< An .npz, or an .npy for a model with one output.
  std::filesystem::path trace;   ///< The time of each op, as JSON that Perfetto opens.
  int repeat = 1;                ///< State carries over from one run to the next.
};

struct MILANE_API RunResult {
  std::string device;
  Placement placement;
  bool seeded = false;               ///< Whether the inputs were made up.
  std::vector<Port> ports;           ///< The outputs, in declared order.
  NamedTensors outputs;              ///< Of the last run.
  std::vector<Diagnostic> warnings;  ///< What the reader had to guess about the model.
  double load_ms = 0;
  std::vector<double> run_ms;  ///< Measured on the host, one for each run.

  std::string text() const;
  std::string json() const;
};

/// `milane run`.
MILANE_API RunResult run(const std::filesystem::path& model, const RunOptions& options = {});

}  // namespace milane

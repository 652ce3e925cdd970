#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "milane/diagnostic.h"
#include "milane/export.h"
#include "milane/program.h"

namespace milane {

struct EstimateOptions {
  std::string target;    ///< Empty for the chip that a folder was compiled for, or else "m4".
  std::string function;  ///< Empty for the default one.
  NamedShapes shapes;    ///< For flexible inputs, if not their default.
  /// A CSV of timings, such as `bench` writes, to fit the chip's parameters to.
  std::filesystem::path calibration;
  /// Start from the published rates, and not from our fit of them to published timings.
  bool from_published = false;
};

/// Every time in it is estimated by a cost model. None is measured.
struct MILANE_API Estimate {
  struct Op {
    std::string name;
    std::string kind;
    Location location;
    double ms = 0;
    std::string bound;  ///< "dispatch", "compute", "weights" or "activations".
  };
  struct Segment {
    bool on_engine = false;
    double ms = 0;
    std::string bound;
    double flops = 0;
    double weight_bytes = 0;
    std::vector<Op> ops;  ///< Less those that fuse into another.
  };

  std::string target;
  bool as_written = false;    ///< Or else as `compile` lowers it.
  double latency_ms = 0;      ///< With the buffers already filled.
  double with_copies_ms = 0;  ///< With the host's filling and reading them.
  double low_ms = 0;          ///< The likely range of `latency_ms`.
  double high_ms = 0;
  std::string bound;
  std::vector<Segment> segments;

  std::vector<std::pair<std::string, double>> parameters;
  int timings = 0;    ///< Of this very chip, behind the parameters.
  std::string basis;  ///< Where the parameters come from, as a sentence.

  std::string text() const;
  std::string json() const;
};

/// How long one evaluation would take on a chip. It needs no weight files.
MILANE_API Estimate estimate(const std::filesystem::path& model,
                             const EstimateOptions& options = {});
MILANE_API Estimate estimate(const Program& program, const EstimateOptions& options = {});

}  // namespace milane

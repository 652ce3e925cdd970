#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "milane/export.h"

namespace milane {

struct BenchOptions {
  /// As for a `Model`. A `sim` device gives the cost model's estimates, and runs nothing.
  std::string device = "auto";
  int threads = 0;                ///< 0 for one a core.
  std::vector<std::string> only;  ///< The names of the experiments; empty for all.
  std::function<void(std::string_view)> progress;
};

struct MILANE_API BenchResult {
  struct Series {
    std::string name;
    std::vector<double> x;
    std::vector<double> y;
    bool is_published = false;  ///< A figure to compare with, and no result of this run.
  };
  struct Experiment {
    std::string name;
    std::string title;
    std::string x_label;
    std::string y_label;
    std::vector<Series> series;
    std::vector<std::string> remarks;  ///< What was left out, and why.
  };
  /// One program's time: a row of the CSV.
  struct Timing {
    std::string workload;
    std::string shape_spec;
    std::string precision;
    double ms = 0;
    double flops = 0;
    double bytes = 0;  ///< Of its weights and ports.
  };

  std::string device;
  std::string chip;  ///< "m4-pro", or "cpu".
  std::string os;
  bool estimated = false;
  std::vector<Experiment> experiments;
  std::vector<Timing> timings;

  std::string text() const;
  std::string json() const;
  /// What `EstimateOptions::calibration` reads.
  std::string csv() const;
  /// One self-contained page, with plots and a roofline.
  std::string html() const;
};

/// Studies a device by timing programs of growing size.
MILANE_API BenchResult bench(const BenchOptions& options = {});

}  // namespace milane

#pragma once

// The small programs that timings are of, and the CSV that holds the timings.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "milane/program.h"

namespace milane::engine {

struct Workload {
  /// "matmul", "conv", "conv_chain", or the name of an activation.
  std::string kind;
  /// "M=1;K=64;N=64;io=fp16;timer=eval": docs/estimate.md lists the keys.
  std::string shape_spec;
  std::string precision = "fp16";  ///< Or "w8a8".

  /// The value of a key, or nothing.
  std::string setting(std::string_view key) const;
  /// Whether a timing of it covers the host's copies too.
  bool includes_copies() const { return setting("timer") == "call"; }
};

enum class Weights : std::uint8_t { shapes_only, random };

/// Throws for a workload that it does not know.
Program make_workload(const Workload& workload, Weights weights, std::uint64_t seed = 0);

struct Timing {
  std::string chip;
  std::string os;
  Workload workload;
  double latency_ms = 0;
  std::string source;
  int line = 0;  ///< In the CSV.
};

/// Columns are found by name, and may be split by commas, semicolons or tabs. Errors name `what`.
std::vector<Timing> parse_timings(std::string_view csv, std::string_view what);
std::string timings_csv(const std::vector<Timing>& timings);

}  // namespace milane::engine

#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "milane/train.h"

namespace milane::training {

Json to_json(const TrainStep& step);

/// Steps 1 to `count` of a log. One that it lacks, or that cannot be read, has a NaN for its loss.
std::vector<TrainStep> parse_metrics(std::string_view log, std::int64_t count);

/// `metrics.jsonl`, open for appending. It never keeps part of a line.
class MetricsLog {
 public:
  /// Replaces the file by these steps.
  MetricsLog(std::filesystem::path path, const std::vector<TrainStep>& history);
  MetricsLog(const MetricsLog&) = delete;
  MetricsLog& operator=(const MetricsLog&) = delete;
  ~MetricsLog();

  void append(const TrainStep& step);
  /// To the disk, so that the log is never behind a saved state.
  void flush() const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::int64_t length_ = 0;
};

}  // namespace milane::training

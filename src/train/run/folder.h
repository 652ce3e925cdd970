#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "train/network/variables.h"
#include "train/run/metrics.h"
#include "train/source.h"
#include "train/state.h"

namespace milane::training {

/// The output folder, which this process has to itself.
class RunFolder {
 public:
  /// Throws if the folder is in use, or holds anything that this run may not carry on or replace.
  /// Nothing in it changes before `begin`.
  RunFolder(const Source& source, const TrainOptions& options, const std::string& data_digest);

  /// What a resumed run saved last, if it got that far.
  std::optional<TrainingState> saved_state() const;
  /// Records the run's settings, and returns its first `steps`, to which the log is cut back.
  std::vector<TrainStep> begin(std::int64_t steps);

  void log(const TrainStep& step) { log_->append(step); }
  /// The state, and then the checkpoint or adapter. Each file is replaced whole.
  void save(TrainingState state, const Variables& variables);

 private:
  void check_resumable(const Json& earlier) const;
  void write_fixed_files(const Variables& variables) const;

  const Source& source_;
  const TrainOptions& options_;
  std::filesystem::path path_;
  Json record_;
  std::shared_ptr<void> lock_;
  std::optional<MetricsLog> log_;
  bool has_fixed_files_ = false;
};

}  // namespace milane::training

#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "devices/engine/stage.h"

namespace milane::devices {

/// The steps of one evaluation for one set of buffers. A buffer that fits a segment's port is
/// bound to it directly; any other is copied, and the copy counted.
class Schedule {
 public:
  /// A tensor of the plan, and where it is or must go. With no buffer it is a loose tensor.
  struct Terminal {
    std::string tensor;
    Buffer buffer;
  };

  /// The stages, the driver and the tally outlive the schedule.
  Schedule(std::deque<Stage>& stages, Driver& driver, runtime::Tally& tally,
           const std::vector<Terminal>& sources, std::vector<Terminal> targets);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  void run(runtime::Trace* trace);

  /// For a source or target with no buffer.
  void set(const std::string& tensor, Tensor value) { homes_.at(tensor).loose = std::move(value); }
  Tensor get(const std::string& tensor) const;

 private:
  struct Home {
    std::vector<Buffer> replicas;  ///< The original first.
    Tensor loose;                  ///< If there is no replica.
  };
  struct Step {
    std::string name;
    std::string kind;
    std::function<void()> run;
  };

  bool fits(const Stage& stage, const Buffer& buffer, const Layout& layout) const;
  const Buffer& spare(const Stage& stage, StagePort& port);
  Buffer source_for(const Stage& stage, StagePort& port);
  Buffer target_for(const Stage& stage, StagePort& port);
  void add_copy(const std::string& tensor, const Buffer& target);
  void add_bound_stage(Stage& stage);
  void add_loose_stage(Stage& stage);
  void add_step(Step step);
  void add_waiting_calls();
  void add_evaluation(std::string name, std::shared_ptr<Evaluation> evaluation,
                      std::size_t programs);

  Driver& driver_;
  runtime::Tally& tally_;
  std::map<std::string, Home> homes_;
  std::vector<Terminal> unfilled_;  // Targets that no segment writes directly.
  std::vector<Step> steps_;
  // Engine stages with nothing between them, which may go on one stream.
  std::vector<Call> waiting_calls_;
  std::vector<std::string> waiting_names_;
};

}  // namespace milane::devices

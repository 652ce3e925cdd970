#pragma once

#include <string>
#include <vector>

#include "mil/ir.h"
#include "milane/model.h"

namespace milane::engine {

/// One function of a lowered program, and the plan's tensors that its ports stand for.
struct Segment {
  bool on_engine = false;
  /// Has no states. On the engine, its ports are static and it passes the chip's rules.
  mil::FunctionPtr function;
  /// A tensor's name for each input and output of `function`, in order. A port may differ from
  /// the tensor in type and in shape, though not in its number of elements: the host converts.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// A program lowered for one chip: segments that run in order and hand named tensors on.
struct Plan {
  std::string chip;
  /// Those of the source function, with static input shapes. Inputs and states are the tensors
  /// of those names; a state's holds its value from before the run.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> states;
  /// The tensor that each output is, and that each state becomes after the run (its own name if
  /// it is never written). An output's tensor is made by a segment.
  std::vector<std::string> output_tensors;
  std::vector<std::string> state_tensors;
  std::vector<Segment> segments;
  Placement placement;
};

/// One function that computes what the plan does, for a device that runs any op.
mil::FunctionPtr join_segments(const Plan& plan);

}  // namespace milane::engine

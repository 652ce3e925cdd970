#pragma once

// Two ways to see the values inside a function. Both start from a state of zeros.

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "engine/numerics/arithmetic.h"
#include "mil/ir.h"
#include "milane/model.h"

namespace milane::lab {

/// By `Value::id`.
using ValueIds = std::set<std::size_t>;
using Samples = std::map<std::size_t, Tensor>;

/// Runs a copy of `function` that has the wanted values for its outputs, and so works on any
/// device. Ops read the values in `given` in place of what the copy itself computes. With `widen`
/// it computes in fp32 what was declared fp16.
Samples sample_by_outputs(const mil::Function& function, const ModelOptions& device, bool widen,
                          NamedTensors inputs, const ValueIds& wanted, const Samples& given = {});

/// A function that nobody rewrites, run on the emulator op by op, with its fusions and faults.
class UnmendedRun {
 public:
  /// The ops named in `on_cpu` get the right answer. The function and the chip must outlive this.
  UnmendedRun(const mil::Function& function, const engine::Chip& chip, int threads,
              const std::set<std::string>& on_cpu = {});

  NamedTensors outputs(const NamedTensors& inputs);
  /// Leaves out the values that the chip never has.
  Samples sample(const NamedTensors& inputs, const ValueIds& wanted);

  const std::vector<engine::Finding>& findings() const { return findings_; }

 private:
  const mil::Function& function_;
  std::vector<engine::Finding> findings_;
  engine::numerics::Arithmetic arithmetic_;
};

}  // namespace milane::lab

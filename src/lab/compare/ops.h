#pragma once

// The error along a program, and where it begins.

#include <span>
#include <string_view>
#include <vector>

#include "engine/rules/rules.h"
#include "lab/compare/sampler.h"
#include "milane/compare.h"

namespace milane::lab {

/// A row of the result, and what explains it.
struct MeasuredOp {
  CompareResult::Op row;
  const mil::Op* op = nullptr;
  bool has_inf = false;  ///< On the device, whatever the reference has.
  bool has_nan = false;
  /// "inf" or "NaN" if the two differ only where the reference has one, and the device a number.
  std::string_view reference_alone;
};

struct Samplers {
  FunctionRef<Samples(const ValueIds& wanted)> device;
  FunctionRef<Samples(const ValueIds& wanted, const Samples& given)> reference;
};

/// Each float result of the function's own block that depends on an input. The function goes by in
/// stretches, so that memory and the number of ports stay bounded.
std::vector<MeasuredOp> measure_ops(const mil::Function& function, const Samplers& samplers);

/// Needs the outputs and the route of `result`. `findings` are the faults that nobody has mended.
std::vector<CompareResult::Origin> find_origins(const std::vector<MeasuredOp>& ops,
                                                const CompareResult& result,
                                                std::span<const engine::Finding> findings);

}  // namespace milane::lab

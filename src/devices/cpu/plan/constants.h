#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "mil/ir.h"
#include "milane/tensor.h"

namespace milane::devices::cpu {

/// The values that are known before the first run. Folding leaves those that would grow, such as
/// compressed weights; here they are computed on demand, since most are packed as they are.
class Constants {
 public:
  explicit Constants(const mil::Function& function);

  bool contains(const mil::Value& value) const { return known_[value.id]; }
  /// Whether the op needs no step.
  bool computes(const mil::Op& op) const { return !op.results.empty() && contains(op.result()); }

  Tensor tensor(const mil::Value& value) const;
  /// The same numbers, in the narrower type of a cast's operand if that is where they come from.
  Tensor stored(const mil::Value& value) const { return tensor(before_widening(value)); }
  static const mil::Value& before_widening(const mil::Value& value);

  /// The number in a constant of one element.
  std::optional<float> scalar(const mil::Value& value) const;
  /// The same for a parameter, or its default.
  std::optional<float> scalar(const mil::Op& op, std::string_view parameter) const;

 private:
  std::vector<bool> known_;
};

}  // namespace milane::devices::cpu

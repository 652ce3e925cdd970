#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <vector>

#include "engine/rules/rules.h"

namespace milane::engine {

/// What a rule's check sees, and where it reports.
class Survey {
 public:
  /// `function` is null where one op is judged alone.
  Survey(const mil::Function* function, const Chip& chip, Ranges* ranges);

  const Chip& chip() const { return chip_; }
  const mil::Function* function() const { return function_; }
  /// Needs the function.
  const mil::Uses& uses();
  /// Whether the function holds nothing but transposes and reshapes.
  bool only_rearranges() const { return only_rearranges_; }
  /// For a rule that a bound can dismiss.
  Range range(const mil::Value& value) const;
  /// For a rule that needs proof.
  Range quick_range(const mil::Value& value) const;

  /// On the op being checked, or else on the function.
  void report(Level level, std::string message);
  /// On a port or a constant.
  void report(const mil::Value& value, Level level, std::string message);
  /// A note, unless the fault was `seen` on this chip.
  void report_where_seen(bool seen, Level level, std::string message);

  void apply(const Rule& rule, const mil::Op& op);
  void apply(const Rule& rule);
  std::vector<Finding> take_findings() { return std::move(findings_); }

 private:
  const mil::Function* function_;
  const Chip& chip_;
  Ranges* ranges_;
  bool only_rearranges_;
  std::optional<mil::Uses> uses_;
  const Rule* rule_ = nullptr;
  const mil::Op* op_ = nullptr;
  std::vector<Finding> findings_;
};

// The families of the table.
std::vector<Rule> validity_rules();
std::vector<Rule> size_rules();
std::vector<Rule> op_rules();
std::vector<Rule> pattern_rules();
std::vector<Rule> port_rules();
std::vector<Rule> weight_rules();
std::vector<Rule> silent_rules();
std::vector<Rule> overflow_rules();
std::vector<Rule> speed_rules();

}  // namespace milane::engine

#pragma once

// What each chip refuses or gets wrong. docs/rules.md is made from this table, whose rows
// stand beside their checks in the *_rules.cpp files.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/chip.h"
#include "engine/rules/ranges.h"
#include "mil/ir.h"

namespace milane::engine {

class Survey;

enum class Effect : std::uint8_t {
  invalid,  ///< Not MIL at all.
  refusal,  ///< The compiler or the loader fails.
  silent,   ///< It runs, and the result is wrong.
  slow,
  runtime,  ///< A duty of whoever drives the engine, which no program shows.
};

/// What `milane compile` does about a finding.
enum class Remedy : std::uint8_t { none, rewrite, cpu };

enum class Grade : std::uint8_t { two_sources, one_source, disputed };

struct Rule {
  std::string_view id;
  Effect effect = Effect::refusal;
  Level level = Level::error;  ///< At worst: a finding is milder where the evidence is weaker.
  Remedy remedy = Remedy::none;
  std::string_view chips;
  std::string_view condition;
  std::string_view fix;         ///< For an author of MIL.
  std::string_view coreml_fix;  ///< For a user of coremltools or PyTorch; empty if it is moot.
  Grade grade = Grade::one_source;
  std::string_view sources;

  /// The op kinds that `check_op` sees, between spaces; empty for all.
  std::string_view kinds;
  void (*check_op)(const mil::Op&, Survey&) = nullptr;
  void (*check_function)(const mil::Function&, Survey&) = nullptr;
  /// `check_op` asks only whether the engine has the op, at these types and sizes.
  bool is_local = false;

  /// "one measured source, github.com/...".
  std::string evidence() const;
};

std::span<const Rule> all_rules();
/// Null for an unknown id.
const Rule* find_rule(std::string_view id);
/// The text of docs/rules.md.
std::string rules_page();

struct Finding {
  const Rule* rule = nullptr;
  /// An error happens whatever the data. A warning depends on the data, or is disputed. A rule
  /// that was seen only on other chips gives a note.
  Level level = Level::error;
  /// The op at fault, which is the last of a pattern. Null for a port, a constant or the function.
  const mil::Op* op = nullptr;
  const mil::Value* value = nullptr;  ///< That port or constant.
  Location location;
  std::string message;

  /// Whether the chip is known not to compile or load the program.
  bool refuses() const { return level == Level::error && rule->effect <= Effect::refusal; }
  /// With the fix for the direct route.
  Diagnostic diagnostic() const;
};

struct SurveyOptions {
  /// The one rule to apply; empty for all.
  std::string_view rule;
  /// Of the same function. With none, a rule that depends on values matches on form alone, and
  /// one that needs proof, such as mac-saturation, finds nothing.
  Ranges* ranges = nullptr;
};

/// Judges a valid function as given: findings on the function, then those on its ops, in order.
/// Needs no weight data. Linear in the number of ops.
std::vector<Finding> find_faults(const mil::Function& function, const Chip& chip,
                                 const SurveyOptions& options = {});

/// Why this op, seen alone, is not known to run on the engine: its kind, types or sizes. That is
/// the worst error or warning of the local rules.
std::optional<Finding> why_not_on_engine(const mil::Op& op, const Chip& chip);

/// The longest that an axis of an activation may be.
std::int64_t axis_limit(const Chip& chip, int rank, int axis);
/// The most weights that one program is known to compile with.
inline constexpr std::int64_t kMaxWeightBytes = 1'500'000'000;

}  // namespace milane::engine

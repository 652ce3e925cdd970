#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "engine/numerics/step.h"
#include "engine/rules/rules.h"
#include "interpreter/interpreter.h"

namespace milane::engine::numerics {

/// Computes the ops of one function as a chip does, with the fusions that change a result and the
/// chip's silent faults. docs/emulator.md says how far each op can be trusted.
class Arithmetic {
 public:
  using Filter = FunctionRef<bool(const mil::Op&)>;

  /// `findings` are those of `find_faults` with no ranges. The ops of the function's own block
  /// that `on_engine` accepts are computed here. The function and the chip must outlive this.
  Arithmetic(const mil::Function& function, const Chip& chip, std::span<const Finding> findings,
             ThreadPool& pool, Filter on_engine);
  Arithmetic(const Arithmetic&) = delete;
  Arithmetic& operator=(const Arithmetic&) = delete;

  /// For an interpreter of the same function.
  interpreter::Hooks hooks();

  /// Whether the chip never has this value, as its op is fused with the next. The interpreter then
  /// sees something else in its place.
  bool is_fused_away(const mil::Value& value) const;

 private:
  struct Recipe {
    Surroundings around;
    bool saturates = false;  // A slice, whose result passes a gain of 16.
    bool fused_away = false;
    std::string_view repeats;  // The op's work is done or lost: it hands this parameter on.
    bool is_silu = false;      // A `sigmoid` that does the multiplication after it too.
    std::optional<Step> step;  // Made on first use. Empty for an op that is only approximated.
  };

  void note_fault(const Finding& finding);
  void fuse(const mil::Op& op, const mil::Op& user);
  Step make_step(const mil::Op& op, const Recipe& recipe) const;
  std::optional<kernels::Results> compute(const mil::Op& op, const kernels::Call& call);

  Unit unit_;
  std::unordered_map<const mil::Op*, Recipe> recipes_;
};

}  // namespace milane::engine::numerics

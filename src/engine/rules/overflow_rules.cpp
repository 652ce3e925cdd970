// Limits of the arithmetic that nearly any program could meet, and so are raised only on proof.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/numbers.h"
#include "engine/rules/match.h"
#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

/// False where the op only inherits an overflow.
bool operands_fit(const mil::Op& op, const Survey& survey) {
  bool fit = true;
  mil::for_each_operand(op, [&](const mil::Value& value) {
    const double reached = survey.quick_range(value).certain_magnitude();
    fit = fit && (value.constant ? std::isfinite(reached) : reached <= kHalfMax);
  });
  return fit;
}

void check_accumulator(const mil::Op& op, Survey& survey) {
  const double reached = survey.quick_range(op.result()).certain_magnitude();
  const bool accumulates = op.kind == "matmul" || op.kind == "linear" || terms_of_sum(op) > 1;
  if (reached < 32768 || !accumulates || !operands_fit(op, survey)) return;
  survey.report(Level::note, fmt::format("a sum of this {} reaches {:.5g}, and from 32768 the "
                                         "engine gives inf",
                                         op.kind, reached));
}

/// The size of a typical element, at most.
double typical(const Range& range) { return range.rms.value_or(range.magnitude()); }

void check_tiny_products(const mil::Op& op, Survey& survey) {
  // Each product is rounded to 2^-16, which costs one of this size a few percent.
  constexpr double kLeastSoundProduct = 0x1p-13;
  const Range x = survey.quick_range(op.input("x"));
  // A large weight is worth reading only after data, or for an input that is known to be small.
  if (!x.rms && x.magnitude() >= 0x1p-4) return;
  const double product = typical(x) * typical(survey.range(second_factor(op)));
  if (!(product > 0 && product < kLeastSoundProduct)) return;
  survey.report(Level::note, fmt::format("the products of this {} are near {:.2g}, and the engine "
                                         "rounds each to a multiple of 1.5e-05",
                                         op.kind, product));
}

void check_fp16_range(const mil::Op& op, Survey& survey) {
  if (op.results.empty() || !is_float(op.result().dtype()) || is_listed(op.kind, kProducts)) return;
  const double result = survey.quick_range(op.result()).certain_magnitude();
  const bool squares =
      is_listed(op.kind, "layer_norm instance_norm l2_norm reduce_l2_norm l2_pool");
  const double input = squares ? survey.quick_range(op.input("x")).certain_magnitude() : 0;
  if ((result <= kHalfMax && input < 256) || !operands_fit(op, survey)) return;
  survey.report(Level::note,
                result > kHalfMax
                    ? fmt::format("{} reaches {:.5g}, and fp16 ends at 65504", op.kind, result)
                    : fmt::format("{} squares {:.5g}, and fp16 ends at 65504", op.kind, input));
}

void check_range_reduction(const mil::Op& op, Survey& survey) {
  const double reached = survey.quick_range(op.input("x")).certain_magnitude();
  if (reached <= (op.kind == "atan" ? 1 : std::numbers::pi)) return;
  survey.report(Level::note, fmt::format("{} is given {:.5g}, and can err by 0.04 to 0.12 where it "
                                         "reduces the range",
                                         op.kind, reached));
}

}  // namespace

std::vector<Rule> overflow_rules() {
  return {
      {.id = "mac-saturation",
       .effect = Effect::silent,
       .level = Level::note,
       .chips = "M1, M2 and M4 to M6; assumed for M3",
       .condition = "A sum of `matmul`, `linear` or a `conv` of several taps reaches 32768, and "
                    "becomes inf. A partial sum counts too, though `check` sees only whole ones",
       .fix = "scale an operand down, and undo that later",
       .coreml_fix = "divide the layer's weight by a power of two, and undo that later",
       .grade = Grade::two_sources,
       .sources = "github.com/sbryngelson/ane-guide chapter 3; "
                  "github.com/sbryngelson/ANEForge/issues/115",
       .kinds = kProducts,
       .check_op = check_accumulator},
      {.id = "mac-underflow",
       .effect = Effect::silent,
       .level = Level::note,
       .chips = "M1, M2 and M4 to M6; assumed for M3",
       .condition = "Products near 2^-16 lose most of their bits",
       .fix = "scale an operand up by a power of two, and undo that later",
       .coreml_fix = "multiply the layer's weight by a power of two, and undo that later",
       .grade = Grade::two_sources,
       .sources = "inferred from github.com/sbryngelson/ANEForge bench/results/rooflines; "
                  "github.com/maderix/ANE README.md",
       .kinds = kProducts,
       .check_op = check_tiny_products},
      {.id = "fp16-overflow",
       .effect = Effect::silent,
       .level = Level::note,
       .chips = "all",
       .condition = "A value passes 65504: `exp` does from 11.094, and a square from 256",
       .fix = "subtract the maximum before exp, and scale down before a norm or a sum",
       .coreml_fix = "subtract the maximum before exp, scale down before a norm or a sum, and fill "
                     "masks with -1e4",
       .sources = "github.com/sbryngelson/ane-guide chapter 3",
       .check_op = check_fp16_range},
      {.id = "trig-accuracy",
       .effect = Effect::silent,
       .level = Level::note,
       .chips = "not stated",
       .condition = "`sin`, `cos` and `atan` err by up to 0.04 to 0.12 at the seams of their range "
                    "reduction",
       .fix = "reduce the range first",
       .coreml_fix = "reduce the angles first, or pass sines and cosines in as inputs",
       .sources = "github.com/sbryngelson/ane-guide chapter 3",
       .kinds = "sin cos atan",
       .check_op = check_range_reduction},
  };
}

}  // namespace milane::engine

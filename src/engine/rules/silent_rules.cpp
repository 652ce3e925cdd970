// Ops that compile and give a wrong answer.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/rules/match.h"
#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

/// The largest fp16 number that survives being multiplied by 16.
constexpr double kFixedPointCeiling = 4094;

/// How far a value can go, for the end of a message.
std::string reach(const Range& range, double extreme) {
  if (range.rms) return fmt::format("; the data reach {:.5g}", extreme);
  return std::isinf(extreme) ? "" : fmt::format("; this one is bounded by {:.5g}", extreme);
}

/// Whether `value` is at most a sixteenth of an fp16 tensor. The ranges miss that it is then under
/// the ceiling, since they take an input to be unbounded.
bool is_scaled_under_ceiling(const mil::Value& value) {
  const mil::Op* op = made_by(before_views(value), "mul real_div");
  if (op == nullptr || op->result().dtype() != DType::fp16) return false;
  if (op->kind == "real_div") return std::abs(lone_number(op->input("y")).value_or(1)) >= 16;
  return either_order(*op, [](const mil::Value&, const mil::Value& scale) {
    return std::abs(lone_number(scale).value_or(1)) <= 1.0 / 16;
  });
}

/// Whether a `round` of x is read only as select(abs(x) < limit, round(x), ...).
bool is_kept_only_below(const mil::Op& rounding, double limit, Survey& survey) {
  if (survey.function() == nullptr) return false;
  const mil::Op* select = survey.uses().only_user(rounding.result());
  if (select == nullptr || select->kind != "select" || select->find("b") == &rounding.result()) {
    return false;
  }
  const mil::Op* less = made_by(select->input("cond"), "less");
  const mil::Op* magnitude = less != nullptr ? made_by(less->input("x"), "abs") : nullptr;
  return magnitude != nullptr && magnitude->find("x") == rounding.find("x") &&
         lone_number(less->input("y")).value_or(INFINITY) <= limit;
}

void check_attention_mask(const mil::Op& op, Survey& survey) {
  if (op.find("attn_mask") != nullptr)
    survey.report(Level::error, "the engine ignores `attn_mask`, and attends to every position");
}

void check_scale_after_rounding(const mil::Op& op, Survey& survey) {
  either_order(op, [&](const mil::Value& whole, const mil::Value& scale) {
    const mil::Op* rounding = made_by(whole, "floor ceil round");
    if (rounding == nullptr || !scale.constant || elements_in(scale.shape()) != 1) return false;
    if (scale.data() != nullptr && scale.data()->at(0) == 1) return false;
    survey.report_where_seen(
        survey.chip().generation >= 5, Level::error,
        fmt::format("on M5 a scalar multiply after {} is dropped", rounding->kind));
    return true;
  });
}

void check_large_round(const mil::Op& op, Survey& survey) {
  const Range x = survey.range(op.input("x"));
  if (x.magnitude() < 1024 || is_kept_only_below(op, 1024, survey)) return;
  survey.report_where_seen(
      survey.chip().generation >= 5, Level::warning,
      "on M5 round is off by one for an input from 1024" + reach(x, x.magnitude()));
}

void check_softplus(const mil::Op& op, Survey& survey) {
  const Range x = survey.range(op.input("x"));
  if (x.high > 10.39)
    survey.report(Level::warning, "softplus gives 0 for an input above 10.4" + reach(x, x.high));
}

void check_log_sum_exp(const mil::Op& op, Survey& survey) {
  const Range y = survey.range(op.result());
  if (y.high < std::log(65504.0)) return;
  survey.report(Level::warning,
                "reduce_log_sum_exp gives 0 for a result above 11.09" + reach(y, y.high));
}

void check_log_of_softmax(const mil::Op& op, Survey& survey) {
  constexpr double kLeastLogInput = 0x1.0cp-17;
  const mil::Op* softmax = made_by(before_views(op.input("x")), "softmax");
  if (softmax == nullptr) return;
  const mil::Value& logits = softmax->input("x");
  double least = survey.range(softmax->result()).low;
  if (logits.type.is_static() && logits.rank() > 0) {
    const Range x = survey.range(logits);
    least = std::max(least, std::exp(x.low - x.high) / logits.dim(softmax->integer("axis")));
  }
  const Tensor* epsilon = op.constant("epsilon");
  if (least + (epsilon != nullptr ? epsilon->at(0) : 0) >= kLeastLogInput) return;
  survey.report(Level::warning, "a probability under 8e-6 is lost before the log");
}

void check_slice_offset(const mil::Op& op, Survey& survey) {
  const Chip& chip = survey.chip();
  if (chip.generation > 3 || !is_float(op.input("x").dtype())) return;
  if (is_scaled_under_ceiling(op.input("x"))) return;
  std::optional<Range> widest;
  for (const mil::Value* part : op.results) {
    if (!has_width_offset(*part)) continue;
    const Range range = survey.range(*part);
    if (!widest || range.magnitude() > widest->magnitude()) widest = range;
  }
  if (!widest || widest->magnitude() <= kFixedPointCeiling) return;
  const std::string message =
      "on M1 and M2 a slice from inside the last axis turns a magnitude above 4094 into inf" +
      reach(*widest, widest->magnitude());
  if (op.kind == "split") return survey.report(Level::note, message + "; split is untested");
  survey.report_where_seen(chip.slices_saturate, Level::warning, message);
}

void check_width_gather(const mil::Op& op, Survey& survey) {
  if (survey.chip().generation > 2 || !is_along_width(op)) return;
  int slices = 0;
  bool has_offset = false;
  for (const mil::Value* part : op.inputs("values")) {
    slices += is_width_slice(*part) ? 1 : 0;
    has_offset = has_offset || has_width_offset(*part);
  }
  if (slices < 2 || !has_offset) return;
  survey.report(Level::warning,
                "on M1 and M2 joining slices of the last axis may give the wrong elements");
}

void check_int8_activations(const mil::Op& op, Survey& survey) {
  const mil::Value& first = op.input("x");
  const mil::Value& second = second_factor(op);
  const auto is_int8 = [](const mil::Value& value) {
    return made_by(before_views(value), "constexpr_affine_dequantize") != nullptr;
  };
  if (is_int8(first) == is_int8(second)) return;
  const mil::Value& activation = is_int8(first) ? second : first;
  const Range x = survey.range(activation);
  if (x.magnitude() <= kFixedPointCeiling || is_scaled_under_ceiling(activation)) return;
  const std::string message =
      "on M1, M2 and M5 a matmul with int8 weights turns an activation above 4094 into inf" +
      reach(x, x.magnitude());
  if (op.kind == "linear") return survey.report(Level::note, message + "; linear is untested");
  const int generation = survey.chip().generation;
  survey.report_where_seen(generation <= 2 || generation >= 5, Level::warning, message);
}

}  // namespace

std::vector<Rule> silent_rules() {
  return {
      {.id = "sdpa-mask-ignored",
       .effect = Effect::silent,
       .remedy = Remedy::rewrite,
       .chips = "M4; assumed for all",
       .condition = "`scaled_dot_product_attention` ignores `attn_mask`",
       .fix = "write it as matmul, add the mask, softmax, matmul",
       .coreml_fix = "write softmax(q @ k.mT * scale + mask) @ v, or convert with "
                     "minimum_deployment_target=ct.target.iOS17, which does so",
       .grade = Grade::two_sources,
       .sources = "github.com/maderix/ANE README.md; github.com/mechramc/Orion "
                  "docs/ane_constraints.md",
       .kinds = "scaled_dot_product_attention",
       .check_op = check_attention_mask},
      {.id = "rounding-drops-scale",
       .effect = Effect::silent,
       .remedy = Remedy::rewrite,
       .chips = "M5 on macOS 26.5; others are untested",
       .condition = "After `floor`, `ceil` or `round`, a `mul` by a constant of one element "
                    "vanishes. An `add` is fine",
       .fix = "give the constant the full shape",
       .coreml_fix = "multiply by a buffer of the full shape, made with torch.full",
       .sources = "github.com/sbryngelson/ANEForge/issues/112",
       .kinds = "mul",
       .check_op = check_scale_after_rounding},
      {.id = "round-large",
       .effect = Effect::silent,
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "M5",
       .condition = "`round` is off by one from a magnitude of 1024",
       .fix = "write select(abs(x) < 1024, round(x), x)",
       .coreml_fix = "write torch.where(x.abs() < 1024, x.round(), x)",
       .sources = "github.com/sbryngelson/ANEForge/pull/116",
       .kinds = "round",
       .check_op = check_large_round},
      {.id = "softplus-overflow",
       .effect = Effect::silent,
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "M4 and M5; assumed for all",
       .condition = "`softplus` gives 0 above about 10.4, and so does Mish",
       .fix = "write relu(x) + log(1 + exp(-abs(x)))",
       .coreml_fix = "write F.relu(x) + torch.log(1 + torch.exp(-x.abs()))",
       .grade = Grade::two_sources,
       .sources = "github.com/apple/coremltools/issues/2687; "
                  "github.com/sbryngelson/ANEForge/issues/113",
       .kinds = "softplus",
       .check_op = check_softplus},
      {.id = "logsumexp-overflow",
       .effect = Effect::silent,
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "not stated",
       .condition = "`reduce_log_sum_exp` does not subtract the maximum, and gives 0 once the sum "
                    "of exponentials passes 65504",
       .fix = "subtract the maximum first, and add it afterwards",
       .coreml_fix = "write m + torch.logsumexp(x - m, ...) with m = x.amax(..., keepdim=True)",
       .sources = "github.com/apple/coremltools/issues/2690",
       .kinds = "reduce_log_sum_exp",
       .check_op = check_log_sum_exp},
      {.id = "log-of-softmax",
       .effect = Effect::silent,
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "all",
       .condition = "`log` follows `softmax`, whose small probabilities have already become 0",
       .fix = "write x - max - log(sum(exp(x - max)))",
       .coreml_fix = "replace log_softmax by s - s.exp().sum(...).log() with s = x - x.amax(...)",
       .sources = "github.com/apple/coremltools/issues/2728",
       .kinds = "log",
       .check_op = check_log_of_softmax},
      {.id = "slice-saturation",
       .effect = Effect::silent,
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "M1 and M2; M3 is untested, and M4 to M6 are fine",
       .condition = "A slice or `crop` that starts inside the last axis turns magnitudes above "
                    "4094 into inf. Other axes are fine",
       .fix = "transpose, slice and transpose back, or scale by 1/16 around the slice",
       .coreml_fix = "slice along another axis, or clamp the values to 4094 first",
       .grade = Grade::two_sources,
       .sources = "github.com/sbryngelson/ane-guide chapters 3 and 19; "
                  "github.com/sbryngelson/ANEForge/pull/145",
       .kinds = kSlices,
       .check_op = check_slice_offset},
      {.id = "slice-concat-width",
       .effect = Effect::silent,
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "M1 and M2",
       .condition = "A gather on the last axis, built from slices and `concat`, returns the wrong "
                    "elements",
       .fix = "gather on another axis",
       .coreml_fix = "transpose first, so that the slices and torch.cat use another axis",
       .sources = "github.com/sbryngelson/ANEForge docs/developer/op-quirks.md",
       .kinds = "concat",
       .check_op = check_width_gather},
      {.id = "int8-activation-ceiling",
       .effect = Effect::silent,
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "M1, M2 and M5; M3 and M4 are untested",
       .condition = "`matmul` with `constexpr_affine_dequantize` weights gives inf for activations "
                    "above 4094",
       .fix = "use fp16 weights, or scale the input down",
       .coreml_fix = "leave this layer out of linear_quantize_weights, or scale its input down",
       .sources = "github.com/sbryngelson/ANEForge tests/test_opt1_act_ceiling.py",
       .kinds = "matmul linear",
       .check_op = check_int8_activations},
  };
}

}  // namespace milane::engine

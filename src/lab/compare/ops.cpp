#include "lab/compare/ops.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "engine/rules/match.h"
#include "lab/compare/difference.h"

namespace milane::lab {
namespace {

// The engine's driver takes 255 ports. Three copies of this many elements are 400 MB in fp32.
constexpr std::size_t kValuesInStretch = 200;
constexpr std::int64_t kElementsInStretch = std::int64_t{1} << 25;
// Twenty times the error of rounding to fp16.
constexpr double kDrift = 0.01;

/// By id, whether a value is one to measure.
std::vector<bool> measurable_values(const mil::Function& function) {
  std::vector<bool> varies(function.values.size());
  std::vector<bool> measurable(function.values.size());
  for (const mil::Value* input : function.body.inputs) varies[input->id] = true;
  for (const mil::Op* op : function.body.ops) {
    bool any = false;
    mil::for_each_operand(*op, [&](const mil::Value& value) { any = any || varies[value.id]; });
    for (const mil::Value* result : op->results) {
      varies[result->id] = any;
      measurable[result->id] = any && result->type.is_tensor() && is_float(result->dtype()) &&
                               result->type.is_static() && element_count(result->shape()) > 0;
    }
  }
  return measurable;
}

/// Some results, and with them the operands that their ops read.
struct Stretch {
  ValueIds results;
  ValueIds seen;
  std::int64_t elements = 0;

  bool is_full() const { return seen.size() >= kValuesInStretch || elements >= kElementsInStretch; }
  void see(const mil::Value& value) {
    if (seen.insert(value.id).second) elements += element_count(value.shape());
  }
};

std::string_view only_in_reference(std::span<const float> actual, const Tensor& reference) {
  const Tensor floats = reference.to(DType::fp32);
  const auto expected = floats.values<float>();
  std::string_view found;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    if (!std::isfinite(actual[i])) return {};
    if (std::isnan(expected[i])) found = "NaN";
    if (std::isinf(expected[i]) && found.empty()) found = "inf";
  }
  return found;
}

void measure_stretch(const mil::Function& function, Stretch stretch, const Samplers& samplers,
                     std::vector<MeasuredOp>& measured) {
  if (stretch.results.empty()) return;
  const Samples device = samplers.device(stretch.seen);
  std::erase_if(stretch.results, [&](std::size_t id) { return !device.contains(id); });
  const Samples reference = samplers.reference(stretch.results, {});
  const Samples local = samplers.reference(stretch.results, device);
  for (const std::size_t id : stretch.results) {
    const mil::Value& value = *function.values[id];
    const Tensor actual = device.at(id).to(DType::fp32);
    const auto values = actual.values<float>();
    measured.push_back({{value.name, value.producer->kind, value.producer->location,
                         difference_of(actual, reference.at(id)),
                         difference_of(actual, local.at(id)).relative_error,
                         difference_of(local.at(id), reference.at(id)).relative_error},
                        value.producer,
                        std::ranges::any_of(values, [](float x) { return std::isinf(x); }),
                        std::ranges::any_of(values, [](float x) { return std::isnan(x); }),
                        only_in_reference(values, reference.at(id))});
  }
}

std::string drift_message(const CompareResult::Op& op) {
  return fmt::format(
      "drift begins at '{}' ({}): its relative error is {:.2g}, of which {:.2g} is its "
      "own and {:.2g} inherited",
      op.name, op.kind, op.difference.relative_error, op.own_error, op.inherited_error);
}

std::string non_finite_message(const CompareResult::Op& op, std::string_view what) {
  const std::string start = fmt::format("the first {} is at '{}' ({})", what, op.name, op.kind);
  if (op.difference.non_finite == 0) return start + ", where the reference device has it too";
  return fmt::format("{}, in {}: {}", start, plural(op.difference.non_finite, "element"),
                     std::isinf(op.own_error)
                         ? "the op makes it by itself"
                         : "the op is right, but the error in its operands leads to it");
}

/// The published fault that best explains an op's own error, or null.
const engine::Rule* likely_rule(const MeasuredOp& measured, bool overflows,
                                std::span<const engine::Finding> findings) {
  for (const engine::Finding& finding : findings) {
    if (finding.op == measured.op && finding.level != Level::note &&
        finding.rule->effect == engine::Effect::silent) {
      return finding.rule;
    }
  }
  if (engine::is_listed(measured.op->kind, "matmul linear conv conv_transpose einsum")) {
    return engine::find_rule(overflows ? "mac-saturation" : "mac-underflow");
  }
  const bool has_pole = engine::is_listed(measured.op->kind, "log rsqrt pow");
  return overflows && !has_pole ? engine::find_rule("fp16-overflow") : nullptr;
}

}  // namespace

std::vector<MeasuredOp> measure_ops(const mil::Function& function, const Samplers& samplers) {
  const std::vector<bool> measurable = measurable_values(function);
  std::vector<MeasuredOp> measured;
  Stretch stretch;
  for (const mil::Op* op : function.body.ops) {
    // An op that may be fused with the one before stays in its stretch.
    if (stretch.is_full() &&
        (!engine::is_listed(op->kind, "add mul") || stretch.seen.size() > kValuesInStretch + 16)) {
      measure_stretch(function, std::exchange(stretch, {}), samplers, measured);
    }
    mil::for_each_operand(*op, [&](const mil::Value& value) {
      if (measurable[value.id]) stretch.see(value);
    });
    for (const mil::Value* result : op->results) {
      if (!measurable[result->id]) continue;
      stretch.see(*result);
      stretch.results.insert(result->id);
    }
  }
  measure_stretch(function, stretch, samplers, measured);
  return measured;
}

std::vector<CompareResult::Origin> find_origins(const std::vector<MeasuredOp>& ops,
                                                const CompareResult& result,
                                                std::span<const engine::Finding> findings) {
  // An output that fails a tight bound has drifted, however little.
  double drift = kDrift;
  bool spoilt = false;
  for (const CompareResult::Output& output : result.outputs) {
    if (!output.mismatch.empty()) drift = std::min(drift, output.difference.relative_error / 2);
    spoilt = spoilt || output.difference.non_finite > 0;
  }
  const auto is_non_finite = [](const MeasuredOp& op) { return op.has_inf || op.has_nan; };
  auto broken = std::ranges::find_if(ops, [&](const MeasuredOp& op) {
    // The reference's own inf or NaN matters only if it reaches an output.
    return op.reference_alone.empty() ? op.row.difference.non_finite > 0 : spoilt;
  });
  if (broken == ops.end() && spoilt) broken = std::ranges::find_if(ops, is_non_finite);
  const auto drifted = std::find_if(ops.begin(), broken, [&](const MeasuredOp& op) {
    return op.reference_alone.empty() && op.row.difference.relative_error > drift;
  });

  std::vector<CompareResult::Origin> origins;
  const auto add = [&](const MeasuredOp& op, const std::string& kind, std::string message) {
    Diagnostic diagnostic{.level = result.passed() ? Level::note : Level::error,
                          .op = op.row.name,
                          .location = op.row.location,
                          .message = std::move(message)};
    const bool is_own = result.engine_share > 0 && op.reference_alone.empty() &&
                        op.row.own_error > kDrift && op.row.own_error >= op.row.inherited_error;
    if (const engine::Rule* rule = is_own ? likely_rule(op, kind != "drift", findings) : nullptr) {
      diagnostic.rule = rule->id;
      diagnostic.fix = result.route == "coreml" ? rule->coreml_fix : rule->fix;
      diagnostic.source = rule->evidence();
    }
    origins.push_back({kind, static_cast<std::size_t>(&op - ops.data()), std::move(diagnostic)});
  };
  if (drifted != broken) add(*drifted, "drift", drift_message(drifted->row));
  if (broken != ops.end() && !broken->reference_alone.empty()) {
    add(*broken, broken->reference_alone == "NaN" ? "nan" : "inf",
        fmt::format("the first {} is the reference device's, at '{}' ({}), in {}",
                    broken->reference_alone, broken->row.name, broken->row.kind,
                    plural(broken->row.difference.non_finite, "element")));
  } else if (broken != ops.end()) {
    add(*broken, broken->has_nan ? "nan" : "inf",
        non_finite_message(broken->row, broken->has_nan ? "NaN" : "inf"));
  }
  return origins;
}

}  // namespace milane::lab

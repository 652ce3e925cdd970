#include <algorithm>
#include <map>
#include <unordered_map>

#include "engine/rules/match.h"
#include "lab/check/routes.h"
#include "mil/flops.h"

namespace milane::lab {
namespace {

using engine::Finding;
using Reasons = std::unordered_map<const mil::Op*, const Finding*>;

bool is_moot_in_core_ml(const Finding& finding) {
  if (finding.rule->coreml_fix.empty()) return true;
  // These are doubted only for programs that go straight to the compiler.
  return finding.rule->id == "op-disputed" &&
         engine::is_listed(finding.op->kind,
                           "identity reshape_like slice_update read_state "
                           "write_state constexpr_cast");
}

bool sends_to_cpu(const Finding& finding) {
  return finding.op != nullptr &&
         (finding.refuses() || engine::is_listed(finding.rule->id, "compute-dtype op-disputed"));
}

/// Each op joins the earliest segment of its kind that follows all its operands. Even stages are
/// on the CPU, and odd ones on the engine.
Placement predict_placement(const mil::Function& function, const Reasons& reasons) {
  Placement placement;
  std::vector<int> stage_of(function.values.size());
  std::map<int, Placement::Segment> stages;
  for (const mil::Op* op : function.body.ops) {
    if (op->kind.starts_with("constexpr_")) continue;
    const auto reason = reasons.find(op);
    const bool on_engine = reason == reasons.end();
    int stage = 0;
    mil::for_each_operand(*op,
                          [&](const mil::Value& x) { stage = std::max(stage, stage_of[x.id]); });
    if ((stage % 2 == 1) != on_engine) ++stage;
    for (const mil::Value* result : op->results) stage_of[result->id] = stage;

    Placement::Segment& segment = stages[stage];
    segment.on_engine = on_engine;
    ++segment.ops;
    mil::for_each_op({.ops = {op}},
                     [&](const mil::Op& part) { segment.flops += mil::flops(part); });
    if (!on_engine)
      placement.cpu_ops.push_back({op->name(), op->kind, reason->second->message, op->location});
  }
  double flops = 0;
  double engine_flops = 0;
  for (const auto& [stage, segment] : stages) {
    placement.segments.push_back(segment);
    flops += segment.flops;
    engine_flops += segment.on_engine ? segment.flops : 0;
  }
  placement.engine_share = flops > 0 ? engine_flops / flops : placement.cpu_ops.empty() ? 1 : 0;
  return placement;
}

}  // namespace

Judgement judge_core_ml(const mil::Function& function, const engine::Chip& chip,
                        engine::Ranges& ranges) {
  std::vector<Finding> findings = find_faults(function, chip, {.ranges = &ranges});
  std::erase_if(findings, is_moot_in_core_ml);
  Judgement judgement;
  Reasons reasons;
  for (const Finding& finding : findings) {
    Diagnostic diagnostic = finding.diagnostic();
    diagnostic.fix = finding.rule->coreml_fix;
    if (sends_to_cpu(finding)) {
      reasons.emplace(finding.op, &finding);
      diagnostic.level = Level::warning;
      diagnostic.message += "; Core ML will likely run it elsewhere";
    }
    judgement.findings.push_back({std::move(diagnostic)});
  }
  judgement.placement = predict_placement(function, reasons);
  return judgement;
}

}  // namespace milane::lab

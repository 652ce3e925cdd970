#include <fmt/core.h>

#include <optional>
#include <set>
#include <unordered_set>

#include "engine/lowering/lower.h"
#include "lab/check/routes.h"
#include "milane/error.h"

namespace milane::lab {
namespace {

using engine::Finding;

void for_each_engine_finding(const engine::Plan& plan, const engine::Chip& chip,
                             FunctionRef<void(const Finding&)> visit) {
  for (const engine::Segment& segment : plan.segments) {
    if (!segment.on_engine) continue;
    engine::Ranges ranges(*segment.function);
    for (const Finding& finding : find_faults(*segment.function, chip, {.ranges = &ranges}))
      visit(finding);
  }
}

/// What became of each finding in a plan.
class Outcomes {
 public:
  Outcomes(const engine::Plan& plan, const engine::Chip& chip) {
    for (const Placement::CpuOp& op : plan.placement.cpu_ops) {
      cpu_names_.insert(op.name);
      if (op.location.column > 0) cpu_places_.emplace(op.location.line, op.location.column);
    }
    for_each_engine_finding(plan, chip, [&](const Finding& left) {
      // Weight files and ports are made anew when the plan is written.
      if (left.op != nullptr) left_.insert(left.rule);
    });
  }

  void tell(const Finding& finding, CheckResult::Group& group) const {
    if (finding.rule->remedy == engine::Remedy::none) return;
    const bool is_on_cpu = finding.op != nullptr &&
                           (cpu_names_.contains(finding.op->name()) ||
                            cpu_places_.contains({finding.location.line, finding.location.column}));
    group.mended = is_on_cpu || !left_.contains(finding.rule);
    if (!group.mended) return;
    group.diagnostic.fix +=
        is_on_cpu ? "; `milane compile` runs this op on the CPU" : "; `milane compile` mends this";
  }

 private:
  std::unordered_set<std::string> cpu_names_;
  std::set<std::pair<int, int>> cpu_places_;  // An op that was rewritten keeps only its location.
  std::set<const engine::Rule*> left_;
};

}  // namespace

Judgement judge_direct(const mil::Function& function, const engine::Chip& chip,
                       engine::Ranges& ranges, const NamedShapes& shapes) {
  const std::vector<Finding> findings = find_faults(function, chip, {.ranges = &ranges});
  Judgement judgement;
  std::optional<Outcomes> outcomes;
  try {
    const engine::Plan plan = engine::lower(function, chip, {.shapes = shapes});
    judgement.placement = plan.placement;
    if (!findings.empty()) outcomes.emplace(plan, chip);
  } catch (const Error& error) {
    const std::vector<Diagnostic>& causes = error.diagnostics();
    judgement.why_not_placed =
        causes.empty() ? error.what()
                       : fmt::format("`{}` fails at these input shapes ({}); see --shape",
                                     causes[0].op, causes[0].message);
  }
  for (const Finding& finding : findings) {
    judgement.findings.push_back({finding.diagnostic()});
    if (outcomes) outcomes->tell(finding, judgement.findings.back());
  }
  return judgement;
}

Judgement judge_plan(const engine::Plan& plan, const engine::Chip& chip) {
  Judgement judgement{.placement = plan.placement};
  for_each_engine_finding(plan, chip, [&](const Finding& finding) {
    // Whoever runs a compiled folder is milane, which does a caller's duties.
    if (finding.rule->effect != engine::Effect::runtime)
      judgement.findings.push_back({finding.diagnostic()});
  });
  return judgement;
}

}  // namespace milane::lab

#include <unordered_set>

#include "lab/check/routes.h"
#include "mil/rewrite.h"
#include "milane/error.h"

namespace milane::lab {
namespace {

using NameSet = std::unordered_set<std::string>;

/// Often the cause of a type-mismatch, so it must see the faulty ops. It reads only declared types.
constexpr std::string_view kPortTypes = "io-dtype";

/// The function with an input for each result of a faulty op. `stand_ins` gains their names.
mil::FunctionPtr without_faulty_ops(const mil::Function& function, const NameSet& faulty,
                                    NameSet& stand_ins) {
  mil::Rewriter r(function);
  r.copy_inputs();
  // Keeps what only a faulty op reads from being dropped as dead.
  NamedVars outputs;
  NameSet kept;
  const auto keep = [&](const mil::Value& value) {
    if (r.has(value) && r[value].value().producer != nullptr && kept.insert(r[value].name()).second)
      outputs.emplace_back(r[value].name(), r[value]);
  };
  for (const mil::Op* op : function.body.ops) {
    bool is_sound = true;
    mil::for_each_op({.ops = {op}}, [&](const mil::Op& part) {
      is_sound = is_sound && !faulty.contains(part.name());
    });
    if (is_sound) {
      r.copy(*op);
      continue;
    }
    mil::for_each_operand(*op, keep);
    for (const mil::Value* result : op->results) {
      r.map(*result, r.b.draft().parameter(result->name, result->type));
      stand_ins.insert(result->name);
    }
  }
  stand_ins.insert(kept.begin(), kept.end());
  for (const mil::Value* output : function.body.outputs) {
    keep(*output);
    if (kept.contains(output->name)) stand_ins.erase(output->name);
  }
  return r.b.draft().finish(outputs);
}

}  // namespace

Judgement judge_sound_part(const mil::Function& function, const std::vector<Diagnostic>& faults,
                           const engine::Chip& chip, bool through_core_ml) {
  NameSet faulty;
  for (const Diagnostic& fault : faults) faulty.insert(fault.op);
  NameSet stand_ins;
  mil::FunctionPtr sound;
  Judgement judgement{.why_not_placed = "the program is invalid"};
  try {
    sound = without_faulty_ops(function, faulty, stand_ins);
  } catch (const Error&) {
    return judgement;  // Too little is left to judge, and the faults say why.
  }
  engine::Ranges ranges(*sound);
  if (through_core_ml) {
    judgement.findings = judge_core_ml(*sound, chip, ranges).findings;
    return judgement;
  }
  for (const engine::Finding& finding : find_faults(*sound, chip, {.ranges = &ranges})) {
    const bool is_of_stand_in = finding.value != nullptr && stand_ins.contains(finding.value->name);
    if (!is_of_stand_in && finding.rule->effect != engine::Effect::runtime &&
        finding.rule->id != kPortTypes)
      judgement.findings.push_back({finding.diagnostic()});
  }
  for (const engine::Finding& finding : find_faults(function, chip, {.rule = kPortTypes}))
    judgement.findings.push_back({finding.diagnostic()});
  return judgement;
}

}  // namespace milane::lab

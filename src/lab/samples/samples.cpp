#include "lab/samples/samples.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "engine/rules/match.h"
#include "engine/rules/rules.h"
#include "formats/write.h"
#include "mil/definition.h"

namespace milane::lab {
namespace {

devices::ProgramSource source_of(FunctionRef<Var(Sketch&)> make) {
  Sketch b(/*is_to_run=*/true);
  formats::Emitted emitted = formats::emit_for_engine(*b.finish(make(b)).module().function());
  return {std::move(emitted.text), std::move(emitted.weights)};
}

Sample without_program(std::string_view name, const char* reason) {
  return {std::string(name), [reason]() -> devices::ProgramSource { fail("{}", reason); }};
}

Sample sample_of_op(std::string_view kind) {
  for (const OpSample& sample : op_samples()) {
    if (!engine::is_listed(kind, sample.kinds)) continue;
    // Ports of other types would break rules of their own.
    const auto make = [&sample, kind](Sketch& b) {
      return b.cast(sample.make(b, kind), DType::fp16);
    };
    return {std::string(kind), [make] { return source_of(make); }};
  }
  return without_program(kind, "it has no sample program");
}

void add_samples_of_rule(std::vector<Sample>& all, std::string_view rule) {
  const auto flaw = std::ranges::find(flaw_samples(), rule, &FlawSample::rule);
  if (flaw != flaw_samples().end()) {
    const auto sound = [flaw] { return source_of([&](Sketch& b) { return flaw->make(b); }); };
    all.push_back({fmt::format("{}/1", rule), [flaw, sound] {
                     devices::ProgramSource source = sound();
                     flaw->spoil(source);
                     return source;
                   }});
    all.push_back({fmt::format("{}/1/control", rule), sound});
    return;
  }
  int count = 0;
  for (const RuleSample& sample : rule_samples()) {
    if (sample.rule != rule) continue;
    ++count;
    for (const bool bad : {true, false}) {
      const auto make = [&sample, bad](Sketch& b) { return sample.make(b, bad); };
      all.push_back({fmt::format("{}/{}{}", rule, count, bad ? "" : "/control"),
                     [make] { return source_of(make); }});
    }
  }
  if (count == 0) all.push_back(without_program(rule, "no one program shows it"));
}

}  // namespace

std::vector<Sample> all_samples() {
  std::vector<Sample> all;
  for (const mil::OpDefinition* op : mil::OpTable::instance().all(Opset::ios18))
    all.push_back(sample_of_op(op->name));
  for (const engine::Rule& rule : engine::all_rules()) add_samples_of_rule(all, rule.id);
  return all;
}

}  // namespace milane::lab

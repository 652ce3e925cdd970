#include <algorithm>
#include <map>
#include <set>

#include "engine/rules/rules.h"
#include "formats/read.h"
#include "lab/probe/probed.h"
#include "lab/samples/samples.h"
#include "mil/definition.h"
#include "milane/probe.h"
#include "support/programs.h"

namespace milane::testing {
namespace {

TEST(Samples, EachOpHasAValidProgramThatHoldsIt) {
  std::map<std::string, lab::Sample, std::less<>> samples;
  for (const lab::Sample& sample : lab::all_samples())
    EXPECT_TRUE(samples.emplace(sample.name, sample).second) << sample.name;
  for (const mil::OpDefinition* op : mil::OpTable::instance().all(Opset::ios18)) {
    if (op->name == "classify") continue;
    SCOPED_TRACE(op->name);
    EXPECT_NO_THROW({
      const devices::ProgramSource source = samples.at(std::string(op->name)).source();
      EXPECT_THAT(kinds_of(*function_of(Program::parse(source.text, source.weights))),
                  ::testing::Contains(op->name));
    });
  }
  for (const engine::Rule& rule : engine::all_rules()) {
    EXPECT_TRUE(samples.contains(std::string(rule.id) + "/1") ||
                rule.effect == engine::Effect::runtime)
        << rule.id;
  }
}

TEST(Samples, EachFlawBreaksItsRuleAndItsControlDoesNot) {
  const std::vector<lab::Sample> samples = lab::all_samples();
  const auto broken_rules = [&](const std::string& name) {
    const devices::ProgramSource source =
        std::ranges::find(samples, name, &lab::Sample::name)->source();
    const formats::Reading reading =
        formats::read_mil_text({"model.mil", source.text}, source.weights);
    std::set<std::string, std::less<>> rules;
    for (const Diagnostic& fault : reading.diagnostics) rules.insert(fault.rule);
    if (!rules.empty()) return rules;
    for (const engine::Finding& finding :
         engine::find_faults(*reading.module->function(), engine::find_chip("m3")))
      rules.emplace(finding.rule->id);
    return rules;
  };
  for (const lab::FlawSample& flaw : lab::flaw_samples()) {
    EXPECT_TRUE(broken_rules(std::string(flaw.rule) + "/1").contains(flaw.rule)) << flaw.rule;
    EXPECT_FALSE(broken_rules(std::string(flaw.rule) + "/1/control").contains(flaw.rule));
  }
}

TEST_F(Probed, OpsCatchPlantedFaultsAndNothingElse) {
  const Json found = report({"probe", "ops", "--json", "--only", "erf,atan,exp2,tan,program-count"},
                            "op.erf=wrong,op.atan=refuse", 1);
  const auto trial = [&](const char* name) { return entry_with(found["trials"], "name", name); };
  EXPECT_EQ(found["disagreements"], 2);
  EXPECT_THAT(trial("erf")["disagreement"], HasSubstr("differs from sim"));
  EXPECT_NEAR(trial("erf")["error"].get<double>(), 0.25, 0.001);
  EXPECT_THAT(trial("atan")["disagreement"], HasSubstr("says that it runs, but it is refused"));
  EXPECT_EQ(trial("exp2")["error"], 0);
  EXPECT_EQ(trial("tan")["outcome"], "refused");
  EXPECT_EQ(trial("program-count")["outcome"], "skipped");
}

TEST(Probe, OpsTellOneChipFromAnother) {
  const OpProbe probe =
      probe_ops({.device = "sim:m4", .target = "m1", .only = {"op-family", "slice-saturation/3"}});
  ASSERT_EQ(probe.trials.size(), 3);
  EXPECT_EQ(probe.trials[0].disagreement,
            "op-family says that it is refused, but it runs and is right");
  EXPECT_EQ(probe.trials[1].disagreement, "");
  EXPECT_THAT(probe.trials[2].disagreement, HasSubstr("differs from sim"));
  EXPECT_THAT(probe.text(), HasSubstr("2 disagreements"));
}

TEST_F(Probed, AnOpThatCrashesTheDriverIsAResult) {
  // This first run leaves the driver's known-answer test passed.
  const std::vector<std::string> arguments{"probe", "ops", "--json", "--only", "erf"};
  EXPECT_EQ(report(arguments)["disagreements"], 0);
  const Json trial = report(arguments, "evaluate=crash", 1)["trials"].at(0);
  EXPECT_EQ(trial["expected"], "runs");
  EXPECT_EQ(trial["outcome"], "crashes");
}

}  // namespace
}  // namespace milane::testing

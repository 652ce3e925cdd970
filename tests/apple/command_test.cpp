// Choosing a driver, and `doctor`, as the command's user sees them.

#include "base/json.h"
#include "fixture.h"

namespace milane::testing {
namespace {

using ::testing::Not;

// A user with an empty cache and temporary folder.
class Newcomer : public StandIn {
 protected:
  Newcomer() {
    shift_program(1).save(home_ / "model.mil");
    fs::create_directory(home_ / "tmp");
  }
  void TearDown() override { EXPECT_THAT(leftovers_in(home_ / "tmp"), ElementsAre()); }

  Outcome milane(const std::vector<std::string>& arguments, const std::string& faults = {},
                 std::vector<std::string> variables = {}) const {
    variables.insert(
        variables.end(),
        {"MILANE_STANDIN_FAULT=" + faults, "MILANE_CACHE=" + (home_ / "cache").string(),
         "TMPDIR=" + (home_ / "tmp").string(), "TEMP=" + (home_ / "tmp").string()});
    return run_milane(arguments, variables);
  }
  Outcome run(const std::string& device, const std::string& faults = {},
              std::vector<std::string> variables = {}) const {
    return milane({"run", home_ / "model.mil", "--device", device, "--json"}, faults,
                  std::move(variables));
  }
  static std::string device_of(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return parse_json(outcome.out, "stdout").value("device", "");
  }

  TemporaryFolder home_;
};

TEST_F(Newcomer, TakesTheFirstDriverThatPassesAndRemembersOnlyPasses) {
  EXPECT_EQ(device_of(run("ane", "in-memory.compile=bundle,client.evaluate=wrong")), "ane:e5rt");
  EXPECT_EQ(device_of(run("ane", "in-memory.evaluate=crash")), "ane:client");
  const Outcome sound = run("ane");
  EXPECT_EQ(device_of(sound), "ane:in-memory");
  EXPECT_THAT(sound.err, HasSubstr("stand-in"));
  EXPECT_EQ(device_of(run("ane", "", {"MILANE_HELPER=/absent"})), "ane:in-memory")
      << "no test is run";
  EXPECT_THAT(run("cpu").err, Not(HasSubstr("stand-in")));
}

TEST_F(Newcomer, CompilesNothingOnASecondStart) {
  for (const char* device : {"ane:in-memory", "ane:client", "ane:e5rt"}) {
    EXPECT_EQ(device_of(run(device)), device);
    EXPECT_EQ(device_of(run(device, "compile=crash")), device);
  }
}

TEST_F(Newcomer, SurvivesAHangAndACrashAndNeverFallsBackSilently) {
  const Outcome hung = run("ane:in-memory", "compile=hang", {"MILANE_ANE_TIMEOUT=0.5"});
  EXPECT_EQ(hung.status, 3);
  EXPECT_THAT(hung.err, HasSubstr("hung, and was stopped"));
  const Outcome crashed = run("ane", "evaluate=crash");
  EXPECT_EQ(crashed.status, 3);
  for (const char* text :
       {"ane:in-memory: ", "ane:client: ", "ane:e5rt: ", "crashed with signal 9", "sim:m4"})
    EXPECT_THAT(crashed.err, HasSubstr(text));
  EXPECT_EQ(device_of(run("auto", "evaluate=wrong")), "cpu");
}

TEST_F(Newcomer, RefusesAChangedSignature) {
  const Outcome outcome = run("ane:in-memory", "signature=loadWithQoS:options:error:");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err,
              HasSubstr("loadWithQoS:options:error:] has changed from B@:I@^ to B@:Q@^"));
}

TEST_F(Newcomer, DoesNotRiskE5rtInItsOwnProcessUnasked) {
  const std::string faults = "in-memory.compile=bundle,client.compile=espresso";
  EXPECT_THAT(run("ane", faults, {"MILANE_HELPER=none"}).err, HasSubstr("ane:e5rt: not tried"));
  EXPECT_EQ(device_of(run("ane:e5rt", faults, {"MILANE_HELPER=none"})), "ane:e5rt");
}

TEST_F(Newcomer, IsPointedToTheEmulatorWhereThereIsNoEngine) {
  for (const Outcome& outcome :
       {run("ane", "", {"MILANE_FRAMEWORKS="}), run("ane:client", "machine=virtual"),
        run("ane", "", {"MILANE_FRAMEWORKS=/absent"})}) {
    EXPECT_EQ(outcome.status, 3);
    EXPECT_THAT(outcome.err, HasSubstr("--device sim:m4"));
  }
  EXPECT_EQ(run("ane:other").status, 2);
  const Outcome report = milane({"doctor"}, "", {"MILANE_FRAMEWORKS="});
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.out, HasSubstr("There is no Neural Engine here"));
}

TEST_F(Newcomer, GetsACleanBillFromTheDoctorOnEachGeneration) {
  for (const std::string chip : {"m1", "m5"}) {
    const Outcome outcome = milane({"doctor"}, "", {"MILANE_STANDIN_CHIP=" + chip});
    EXPECT_EQ(outcome.status, 0) << outcome.out;
    EXPECT_THAT(outcome.out, HasSubstr("taken for " + chip));
    EXPECT_THAT(outcome.out, HasSubstr("The stand-in engine works through ane:in-memory."));
  }
}

TEST_F(Newcomer, LearnsFromTheDoctorExactlyWhatIsBrokenAndNothingPersonal) {
  const Outcome outcome =
      milane({"doctor", "--json"},
             "op.gelu=wrong,op.exp=refuse,e5rt.load=crash,signature=loadWithQoS:options:error:");
  EXPECT_EQ(outcome.status, 1);
  const Json report = parse_json(outcome.out, "stdout");
  std::vector<std::string> failed;
  for (const Json& check : report.at("checks")) {
    if (check.at("status") == "failed") failed.push_back(check.at("name"));
  }
  EXPECT_THAT(failed, ElementsAre("-[_ANEInMemoryModel loadWithQoS:options:error:]",
                                  "ane:in-memory", "ane:e5rt", "gelu", "exp"));
  EXPECT_EQ(report.at("device"), "ane:client");
  EXPECT_EQ(report.at("stand_in"), true);
  EXPECT_THAT(outcome.out, HasSubstr("report this with <path>"));
  EXPECT_THAT(outcome.out, Not(HasSubstr(home_.path().filename().string())));
}

}  // namespace
}  // namespace milane::testing

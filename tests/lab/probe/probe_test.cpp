#include "milane/probe.h"

#include <array>
#include <cstring>

#include "apple/library.h"
#include "apple/probing/exports.h"
#include "base/file.h"
#include "lab/probe/probed.h"

namespace milane::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Not;

TEST(Probe, OffAMacExitsWithThree) {
  if (apple::has_frameworks()) GTEST_SKIP() << "this machine has the frameworks";
  for (const char* name : {"classes", "device", "features", "ops", "power"})
    EXPECT_EQ(run_milane({"probe", name}).status, 3) << name;
  const Outcome traced = run_milane({"trace", "--", "echo", "ran"});
  EXPECT_EQ(traced.status, 3);
  EXPECT_THAT(traced.err, HasSubstr("needs a Mac"));
  EXPECT_EQ(traced.out, "");
}

TEST_F(Probed, MistakesExitWithTwoAndNameTheCause) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"probe", "classes", "--framework", "../IOKit"}, "not the name of a framework"},
      {{"probe", "classes", "--framework", "Absent"}, "cannot open the framework 'Absent'"},
      {{"probe", "features", "--only", "chainig"}, "did you mean 'chaining'"},
      {{"probe", "ops", "--only", "erff"}, "did you mean 'erf'"},
      {{"probe", "ops", "--device", "cpu"}, "needs an engine"},
      {{"probe", "device", "--time-limit", "0"}, "above 0"},
      {{"probe", "power", "--", "no-such-program"}, "cannot run 'no-such-program'"},
      {{"probe", "step", "sample"}, "no step 'sample' with 0 arguments"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run_milane(arguments);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST_F(Probed, ClassesAreTheFrameworksOwnAndDifferFromADump) {
  Json saved = report({"probe", "classes", "--json"});
  EXPECT_TRUE(saved["host"]["stand_ins"]);
  EXPECT_TRUE(entry_with(saved["classes"], "name", "NSObject").empty());
  ASSERT_EQ(saved["failure"], "");
  const Json request = entry_with(saved["classes"], "name", "_ANERequest");
  EXPECT_EQ(entry_with(request["members"], "name", "validate")["encoding"], "C16@0:8");
  EXPECT_EQ(entry_with(request["members"], "name", "procedure")["kind"], "variable");

  for (Json& type : saved["classes"]) {
    if (type["name"] != "_ANEVirtualClient") continue;
    type["members"][0]["encoding"] = "v16@0:8";
    type["members"].push_back({{"kind", "method"}, {"name", "connect"}, {"encoding", "B16@0:8"}});
  }
  saved["classes"].erase(0);
  const TemporaryFolder folder;
  write_file(folder / "saved.json", dump(saved));
  const std::string changes = probe_classes({.diff = folder / "saved.json"}).text();
  EXPECT_THAT(changes, HasSubstr("~ _ANEVirtualClient +sharedConnection  v16@0:8 -> @16@0:8\n"));
  EXPECT_THAT(changes, HasSubstr("- _ANEVirtualClient -connect  B16@0:8\n"));
  EXPECT_THAT(changes, HasSubstr("+ IOSurfaceSharedEvent  NSObject\n"));
  EXPECT_THAT(changes, Not(HasSubstr("_ANERequest")));

  const auto error_for = [&](const char* key, const Json& value) {
    Json spoiled = saved;
    spoiled[key] = value;
    write_file(folder / "saved.json", dump(spoiled));
    return error_of([&] { probe_classes({.diff = folder / "saved.json"}); });
  };
  EXPECT_THAT(error_for("classes", 3), HasSubstr("is not what"));
  EXPECT_THAT(error_for("framework", "Espresso"), HasSubstr("a dump of Espresso"));
  EXPECT_THAT(error_for("format_version", 2), HasSubstr("version"));
}

TEST_F(Probed, TheCompilersLayerTypesComeFromItsExports) {
  EXPECT_THAT(probe_classes({.framework = "ANECompiler"}).layer_types, ElementsAre("Conv", "SDPA"));
  const Outcome crashed =
      with_fault("open=crash", {"probe", "classes", "--framework", "ANECompiler"});
  EXPECT_EQ(crashed.status, 0);
  EXPECT_THAT(crashed.out, HasSubstr("ANECompiler: it crashed with signal 9"));
}

// As in the shared cache, __LINKEDIT lies elsewhere in memory than in the file.
TEST(Exports, AreReadFromAMappedMachOImage) {
  std::array<std::byte, 1024> image{};
  const auto put = [&](std::size_t at, std::initializer_list<std::uint32_t> words) {
    std::memcpy(&image.at(at), words.begin(), 4 * words.size());
  };
  const auto name = [&](std::size_t at, std::string_view text) {
    std::memcpy(&image.at(at), text.data(), text.size());
  };
  put(0, {0xFEEDFACF, 0, 0, 6, 3, 168});
  put(32, {0x19, 72, 0, 0, 0, 0, 0x8000, 1, 512, 0, 0x7000});
  name(40, "__TEXT");
  put(104, {0x19, 72, 0, 0, 0, 0, 0x8200, 1, 512, 0, 0x90000});
  name(112, "__LINKEDIT");
  put(176, {0x02, 24, 0x90010, 3, 0x90100, 32});
  put(528, {1, 0x010E, 0, 0, 8, 0x010F, 0, 0, 16, 0x0001});
  name(769, "_local");
  name(776, "_public");
  name(784, "_malloc");
  EXPECT_THAT(apple::exports_of_image(image.data()), ElementsAre("public"));
}

TEST_F(Probed, DeviceJoinsItsSourcesAndOutlivesOne) {
  const Json both = report({"probe", "device", "--json"}, "registry=ANEDriver");
  EXPECT_EQ(both["architecture"], "h16g");
  EXPECT_EQ(both["cores"], 16);
  EXPECT_EQ(both["board"], 96);
  EXPECT_EQ(both["target"], "m4");
  EXPECT_EQ(entry_with(both["facts"], "name", "aneSubType")["value"], "not given");
  EXPECT_TRUE(both["failures"].empty());

  const Json one = report({"probe", "device", "--json"}, "registry=crash");
  EXPECT_EQ(one["board"], 0);
  EXPECT_EQ(one["failures"], Json::array({"IOKit: it crashed with signal 9"}));
}

std::vector<std::string> column_of(const Json& list, const char* key) {
  std::vector<std::string> column;
  for (const Json& entry : list) column.push_back(entry.at(key));
  return column;
}

TEST_F(Probed, FeaturesFailAsPublishedOrWork) {
  const Json failing = report({"probe", "features", "--json"})["features"];
  EXPECT_THAT(column_of(failing, "outcome"),
              ElementsAre("fails", "crashes", "fails", "fails", "fails"));
  EXPECT_THAT(column_of(failing, "detail"),
              ElementsAre(HasSubstr("code 15"), HasSubstr("end the process"), HasSubstr("empty"),
                          HasSubstr("returned NO"), HasSubstr("nil")));
  const Json working =
      report({"probe", "features", "--json"},
             "chaining=work,events=work,statistics=work,real-time=work,virtual-client=work");
  EXPECT_EQ(column_of(working["features"], "outcome"), std::vector<std::string>(5, "works"));
}

TEST_F(Probed, AFeatureThatHangsIsAResult) {
  const Json hung =
      report({"probe", "features", "--only", "real-time", "--time-limit", "0.2", "--json"},
             "real-time=hang");
  EXPECT_THAT(column_of(hung["features"], "outcome"), ElementsAre("hangs"));
}

TEST_F(Probed, PowerConvertsUnitsAndKeepsTheCommandsStatus) {
  const Json power = report(
      {"probe", "power", "--json", "--interval", "1000", "--", "sh", "-c", "echo noise; exit 5"},
      "", 5);
  const Json& counters = power["total"]["counters"];
  EXPECT_THAT(column_of(counters, "name"),
              ElementsAre("ANE0", "CPU Energy", "GPU Energy", "ANE0 RD", "ANE0 WR", "ANE0",
                          "SOC0_ANE_F1", "ANE_THROTTLE_SW_TRIG"));
  const std::array values{0.5, 2.0, 0.25, 3e6, 1e6, 0.0, 7.0, 0.0};
  for (std::size_t i = 0; i < values.size(); ++i)
    EXPECT_DOUBLE_EQ(counters.at(i)["value"].get<double>(), values[i]);
  EXPECT_EQ(entry_with(counters.at(5)["states"], "name", "ACT")["share"], 0.75);
}

TEST_F(Probed, LivePowerSumsItsReadings) {
  std::size_t readings = 0;
  const PowerProbe probe = probe_power(
      {.seconds = 0.05, .interval = 0.01, .on_sample = [&](const PowerSample&) { ++readings; }});
  ASSERT_GT(readings, 0);
  EXPECT_EQ(probe.samples.size(), readings);
  EXPECT_NEAR(probe.total.counters.at(0).value, 0.5 * readings * readings, 1e-9);
  EXPECT_THAT(probe.text(), HasSubstr("INACT 25% ACT 75%"));
}

TEST_F(Probed, PowerSaysWhatIsUnavailable) {
  const std::string frozen = with_fault("sample=frozen", {"probe", "power", "--", "true"}).out;
  EXPECT_THAT(frozen, HasSubstr("energy is unavailable"));
  EXPECT_THAT(frozen, Not(HasSubstr("\nenergy ")));
  const Outcome crashed = with_fault("subscribe=crash", {"probe", "power", "--", "echo", "ran"});
  EXPECT_EQ(crashed.status, 0);
  EXPECT_THAT(crashed.out, HasSubstr("ran\n"));
  EXPECT_THAT(crashed.out, HasSubstr("IOReport gave no reading: it crashed"));
}

}  // namespace
}  // namespace milane::testing

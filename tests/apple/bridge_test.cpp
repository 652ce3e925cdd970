#include <csignal>

#include "apple/child.h"
#include "apple/foundation.h"
#include "apple/system.h"
#include "devices/ane/attributes.h"
#include "fixture.h"

namespace milane::testing {
namespace {

TEST(Encodings, KeepOnlyWhatACallDependsOn) {
  EXPECT_EQ(apple::plain_encoding("B36@0:8I16@20^@28"), "B@:I@^");
  EXPECT_EQ(apple::plain_encoding("C36@0:8I16@20o^@28"), "B@:I@^");
  EXPECT_EQ(apple::plain_encoding("@24@0:8^{__IOSurface={Inner=ii}}16"), "@@:^");
  EXPECT_EQ(apple::plain_encoding("Vv16@0:8"), "v@:");
  EXPECT_EQ(apple::plain_encoding("r*16@0:8"), "^@:");
  EXPECT_EQ(apple::plain_encoding("@\"<MTLBuffer>\"48@0:8^v16Q24Q32@?<v@?^vQ>40"), "@@:^QQ@");
  EXPECT_NE(apple::plain_encoding("B@:Q@^@"), apple::plain_encoding("B@:I@^@"));
  EXPECT_EQ(apple::plain_encoding("@\"cut"), "@");
}

TEST_F(StandIn, AMessageIsCheckedBeforeItIsSentAndMayRaise) {
  using apple::Framework;
  const apple::Pool pool;
  apple::Id empty = apple::make_array({});
  const apple::Method<double()> mistyped{Framework::foundation, "NSArray", "-count"};
  const apple::Method<void()> absent{Framework::foundation, "NSArray", "-absent"};
  const apple::ClassMethod<apple::Id()> classless{Framework::foundation, "Absent", "+new"};
  const apple::Method<apple::Id(std::uint64_t)> item{Framework::foundation, "NSArray",
                                                     "-objectAtIndex:"};
  EXPECT_THAT(error_of([&] { mistyped(empty); }), HasSubstr("from d@: to Q@:"));
  EXPECT_THAT(error_of([&] { absent(empty); }), HasSubstr("no method -[NSArray absent]"));
  EXPECT_THAT(error_of([&] { classless(); }), HasSubstr("no class Absent"));
  EXPECT_THAT(error_of([&] { item(empty, 3); }), HasSubstr("raised an exception"));
}

TEST(Chips, GoByTheProcessorOrElseTheArchitecturesNumber) {
  EXPECT_EQ(apple::chip_for("Apple M4 Pro", "h13g"), "m4-pro");
  EXPECT_EQ(apple::chip_for("Apple M2 (Virtual)", ""), "m2");
  EXPECT_EQ(apple::chip_for("Apple M9 Max", "h21s"), "m6");
  EXPECT_EQ(apple::chip_for("Apple A18 Pro", "h17p"), "m5");
  EXPECT_EQ(apple::chip_for("", "unheard of"), "m1");
}

// Two procedures that share their ports' names, in the form that freedomtan/coreml_to_ane_hwx
// prints. The pitch of 4,096 for a width of 4,082 is from electricapp/ane-bridge-rs.
Json two_procedures() {
  return parse_json(R"({
    "ANEFModelDescription": {
      "kANEFModelOutputSymbolsArrayKey": ["y@output", "z@output", "y@output"],
      "ANEFModelProcedures": [{"ANEFModelProcedureID": 1, "ANEFModelOutputSymbolIndexArray": [0]},
                              {"ANEFModelProcedureID": 0, "ANEFModelOutputSymbolIndexArray": [1, 2]}]},
    "NetworkStatusList": [{"LiveOutputList": [
      {"Symbol": "y@output", "Type": "Float16", "Batches": 2, "Channels": 3, "Height": 1,
       "Width": 4082, "BatchStride": 24576, "PlaneStride": 8192, "RowStride": 8192}]}]})",
                    "attributes");
}

TEST(Attributes, GiveEachPortItsStridesAndItsOwnProceduresIndex) {
  const devices::ane::ReportedPorts reported = devices::ane::reported_outputs(two_procedures());
  EXPECT_THAT(reported.symbols, ElementsAre(2));
  EXPECT_EQ(reported.ports.at(0).name, "y");
  EXPECT_EQ(reported.ports.at(0).layout,
            (Layout{DType::fp16, {2, 3, 1, 4082}, {24576, 8192, 8192, 2}, 49152}));
}

TEST(Attributes, AreRefusedInAnyFormThatIsNotOnRecord) {
  for (const Json& change :
       {Json{{"Depth", 2}}, Json{{"Interleave", 4}}, Json{{"RowStride", 64}}, Json{{"Width", -1}},
        Json{{"Type", "Float8"}}, Json{{"Height", "one"}}, Json{{"Symbol", "w"}}}) {
    Json attributes = two_procedures();
    attributes["NetworkStatusList"][0]["LiveOutputList"][0].update(change);
    EXPECT_THAT(error_of([&] { devices::ane::reported_outputs(attributes); }),
                HasSubstr("cannot trust"))
        << change;
  }
  EXPECT_THAT(error_of([] { devices::ane::reported_inputs(nullptr); }), HasSubstr("cannot trust"));
}

TEST(Children, TalkAndTellHowTheyEnded) {
  apple::Child child(
      {"/bin/sh", "-c", R"(read word; echo "$word $WHO"; echo last; echo odd >&2; exit 7)"},
      {"WHO=there"});
  child.write("hello\n");
  EXPECT_EQ(child.read_line(600), "hello there");
  EXPECT_EQ(child.finish(600).status, 7);
  EXPECT_EQ(child.output(), "last\n");
  EXPECT_EQ(child.errors(), "odd\n");
  child.write("nobody reads this, and it raises no SIGPIPE\n");

  EXPECT_EQ(apple::Child({"/bin/sh", "-c", "kill -KILL $$"}).finish(600).signal, SIGKILL);
  EXPECT_TRUE(apple::Child({"/bin/sh", "-c", "exec sleep 600"}).finish(0.01).timed_out);
  EXPECT_THAT(error_of([] { apple::Child({"/absent/milane"}); }), HasSubstr("cannot start"));
}

}  // namespace
}  // namespace milane::testing

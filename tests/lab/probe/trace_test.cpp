#include "base/file.h"
#include "lab/probe/probed.h"
#include "lab/samples/sketch.h"

namespace milane::testing {
namespace {

class Traced : public Probed {
 protected:
  /// The command that traces `milane run`, once the driver has passed its known-answer test.
  std::vector<std::string> tracing(const std::string& device) const {
    lab::Sketch b;
    b.finish(b.unary("relu", b.in({1, 32}))).save(folder_ / "first.mil");
    EXPECT_EQ(run_milane({"run", folder_ / "first.mil", "--device", device}).status, 0);
    lab::Sketch two;
    const Var small = two.in({1, 32});
    // A folder's name makes the program one that no cache has seen.
    two.build({{"y" + std::to_string(fs::hash_value(folder_.path())), small + two.in({1024, 32})}})
        .save(folder_ / "model.mil");
    return {"trace",    "--json",
            "--output", output(),
            "--",       build_folder() / "bin/milane",
            "run",      folder_ / "model.mil",
            "--device", device,
            "--as-is",  "--repeat",
            "3"};
  }
  fs::path output() const { return folder_ / "trace.json"; }
  Json events() const { return read_json(output())["traceEvents"]; }

 private:
  TemporaryFolder folder_;
};

TEST_F(Traced, EachCallOnceWithItsBuffers) {
  for (const char* device : {"ane:client", "ane:in-memory"}) {
    SCOPED_TRACE(device);
    const Json calls = report(tracing(device))["calls"];
    for (const char* kind : {"compile", "load", "unload"})
      EXPECT_EQ(entry_with(calls, "kind", kind)["count"], 1) << kind;
    EXPECT_EQ(entry_with(calls, "kind", "evaluate")["count"], 3);

    double end = 0;
    for (const Json& event : events()) {
      EXPECT_GE(event["ts"].get<double>(), end);
      end = event["ts"].get<double>() + event["dur"].get<double>();
      EXPECT_EQ(event["args"]["result"], "ok");
      EXPECT_NE(event["args"]["model"], "");
    }
    const Json buffers = entry_with(events(), "name", "evaluate")["args"];
    EXPECT_EQ(entry_with(buffers["inputs"], "symbol", 0)["bytes"], 16384);
    EXPECT_EQ(entry_with(buffers["inputs"], "symbol", 1)["bytes"], 65536);
    EXPECT_EQ(buffers["outputs"].at(0)["bytes"], 65536);
    EXPECT_NE(buffers["outputs"].at(0)["surface"], buffers["inputs"].at(1)["surface"]);
  }
}

TEST_F(Traced, FailuresAndCrashesAreKept) {
  const std::vector<std::string> command = tracing("ane:client");
  report(command, "evaluate=inference", 3);
  EXPECT_THAT(entry_with(events(), "name", "evaluate")["args"]["error"], HasSubstr("status=0x16"));
  report(command, "evaluate=exception", 3);
  EXPECT_EQ(events().back()["name"], "unload");
  const Json crashed = report(command, "evaluate=crash", 128 + 9);
  EXPECT_EQ(entry_with(crashed["calls"], "kind", "evaluate")["failed"], 1);
  EXPECT_EQ(events().back()["args"]["result"], "never returned");
}

TEST_F(Traced, AProgramThatKeepsTheLibraryOutIsNamed) {
  const Outcome outcome =
      run_milane({"trace", "--output", output(), "--", build_folder() / "standin/standin_sealed"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("status 7"));
  EXPECT_THAT(outcome.err, HasSubstr("macOS forbids injection"));
  EXPECT_FALSE(fs::exists(output()));
}

TEST_F(Traced, TheCommandKeepsItsOutput) {
  const Outcome outcome =
      run_milane({"trace", "--output", output(), "--", build_folder() / "bin/milane", "--version"});
  EXPECT_EQ(outcome.out, run_milane({"--version"}).out);
  EXPECT_THAT(outcome.err, HasSubstr("no call was seen"));
}

}  // namespace
}  // namespace milane::testing

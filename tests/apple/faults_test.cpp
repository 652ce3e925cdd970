#include <sys/wait.h>
#include <unistd.h>

#include <optional>

#include "base/interrupt.h"
#include "devices/open.h"
#include "fixture.h"

namespace milane::testing {
namespace {

struct Injected {
  const char* fault;
  const char* said;    // By the framework.
  const char* advice;  // By us.
};

// Each error that is on record, at the step where it was seen.
const std::vector<Injected> kFrameworkErrors{
    {"compile=compiler", "ANECCompile() FAILED", "refuses the simplest one too"},
    {"compile=espresso", "Cannot load network", "try another driver"},
    {"compile=bundle", "verifyBundleAtPath", "macOS 27"},
    {"compile=virtual", "Host too old", "virtual machine"},
    {"load=load", "Program load failure", "too many programs"},
    {"evaluate=timeout", "timed out", "busy or stalled"},
    {"evaluate=short-surface", "status=0x1d", "smaller than"},
    {"evaluate=unbound-state", "status=0x2", "state of the program is not bound"},
    {"evaluate=inference", "Inference error", "rejected the request"},
    {"evaluate=map", "map failure", "fewer or smaller buffers"},
    {"evaluate=chaining", "chaining prepare error", "as a chain"},
    {"ports=depth", "Depth 2", "ane:e5rt"},
    {"ports=interleave", "Interleave 4", "ane:e5rt"},
};
const std::vector<Injected> kE5Errors{
    {"compile=compiler", "could not compile", "refuses the simplest one too"},
    {"back-end=cpu", "main_bnns", "refuses the simplest one too"},
    {"load=load", "could not load", "too many programs"},
    {"evaluate=timeout", "timeout (e5rt", "milane doctor"},
};
const std::vector<Injected> kErrorsOfAnyRoute{
    {"compile=silent", "gave no error", "next step"},
    {"load=silent", "gave no error", "next step"},
    {"evaluate=silent", "gave no error", "next step"},
    {"compile=exception", "raised an exception", "milane doctor"},
    {"load=exception", "raised an exception", "milane doctor"},
    {"evaluate=exception", "raised an exception", "milane doctor"},
    {"surface=fail", "no IOSurface", "memory is short"},
};

std::optional<Error> caught(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

TEST_P(EachStandInDriver, ExplainsEachFaultLeaksNothingAndRecovers) {
  if (!is_in_own_process()) return;
  const auto predict = [](int shift) {
    return load(shift_program(shift)).predict({{"x", filled(1)}}).at("y");
  };
  int shift = 1;
  predict(shift);
  for (const auto* table : {is_e5rt() ? &kE5Errors : &kFrameworkErrors, &kErrorsOfAnyRoute}) {
    for (const Injected& injected : *table) {
      SCOPED_TRACE(injected.fault);
      ++shift;
      {
        const Fault fault(injected.fault);
        const std::optional<Error> error = caught([&] { predict(shift); });
        ASSERT_TRUE(error);
        EXPECT_EQ(error->kind(), ErrorKind::device);
        EXPECT_THAT(error->what(),
                    ::testing::AllOf(HasSubstr(injected.said), HasSubstr(injected.advice)));
      }
      expect_nothing_left();
      EXPECT_EQ(predict(shift), filled(1 + shift));
    }
  }
  for (const char* failed_unload : {"unload=timeout", "unload=exception"}) {
    const Fault fault(failed_unload);
    predict(shift);
    expect_nothing_left();
  }
}

TEST_P(EachStandInDriver, CompilesAgainIfACachedProgramDoesNotLoad) {
  load(shift_program(600));
  const long before = stand_in_count("compiles");
  load(shift_program(600));
  EXPECT_EQ(stand_in_count("compiles"), before);
  const Fault fault(is_e5rt() ? "load=load*1" : "load=load*2");  // The others also retry a load.
  EXPECT_EQ(load(shift_program(600)).predict({{"x", filled(1)}}).at("y"), filled(601));
  EXPECT_EQ(stand_in_count("compiles"), before + 1);
}

TEST_P(EachStandInDriver, KeepsItsStateThroughAFailedEvaluation) {
  Builder b;
  const Var state = b.state("total", DType::fp16, kRowShape);
  const Var total = b.read_state(state) + b.input("x", DType::fp16, kRowShape);
  b.write_state(state, total);
  const Binding binding = load(b.build({{"y", total * 2}})).bind();
  binding.buffer("x").write(filled(1));
  binding.run();
  const Fault fault("evaluate=timeout*1");
  EXPECT_THAT(error_of([&] { binding.submit().get(); }), HasSubstr("could not evaluate"));
  binding.run();
  EXPECT_EQ(binding.buffer("total").read(), filled(2));
}

TEST_F(StandIn, RetriesWithSurfacesOfOneSizeAndCountsTheCopies) {
  const Shape large{1, 400, 1, 5};
  Builder b;
  const Var x = b.input("x", DType::fp16, large);
  const Var small = b.input("small", DType::fp16, {1, 1, 1, 5});
  const Model model(b.build({{"y", x + small}, {"twice", small * 2}}), {.device = "ane:client"});
  const Fault fault("sizes=equal");
  for (const int value : {3, 4}) {
    const NamedTensors outputs =
        model.predict({{"x", filled(1, large)}, {"small", filled(value, {1, 1, 1, 5})}});
    EXPECT_EQ(outputs.at("y"), filled(1 + value, large));
    EXPECT_EQ(outputs.at("twice"), filled(2 * value, {1, 1, 1, 5}));
  }
  EXPECT_EQ(model.counters().copies, 4);
}

TEST_F(StandIn, FollowsTheStridesThatTheFrameworkReports) {
  const Model tested(shift_program(601), {.device = "ane:in-memory"});
  const Fault fault("rows=256");
  const Model model(shift_program(602), {.device = "ane:in-memory"});
  EXPECT_EQ(model.make_buffer("x").layout().strides[1], 256);
  EXPECT_EQ(model.predict({{"x", filled(1)}}).at("y"), filled(603));
}

// Line 12 is the tanh.
Program chain_with_one_tanh() {
  std::string text = "program(1.3) {\nfunc main<ios18>(tensor<fp16, [1, 4, 1, 8]> v0) {\n";
  for (int i = 1; i <= 14; ++i) {
    text += "tensor<fp16, [1, 4, 1, 8]> v" + std::to_string(i) + " = " +
            (i == 10 ? "tanh" : "sigmoid") + "(x = v" + std::to_string(i - 1) + ");\n";
  }
  return Program::parse(text + "} -> (v14);\n}");
}

TEST_P(EachStandInDriver, NarrowsARefusalToItsOpAndSavesThat) {
  if (!is_in_own_process()) return;
  const Fault fault("op.tanh=refuse");
  for (const bool as_is : {false, true}) {
    const auto error =
        caught([&] { Model(chain_with_one_tanh(), {.device = GetParam(), .as_is = as_is}); });
    ASSERT_TRUE(error);
    EXPECT_EQ(error->kind(), as_is ? ErrorKind::refused : ErrorKind::device);
    ASSERT_EQ(error->diagnostics().size(), 2) << error->what();
    EXPECT_THAT(error->diagnostics()[0].message, HasSubstr("CompilationFailure"));
    EXPECT_EQ(error->diagnostics()[1].op, "v10");
    EXPECT_EQ(error->diagnostics()[1].location.line, 12);
    const std::string fix = error->diagnostics()[0].fix;
    const fs::path saved = fix.substr(fix.find('/'), fix.rfind(", which") - fix.find('/'));
    EXPECT_THAT(Program::load(saved).text(),
                ::testing::AllOf(HasSubstr("tanh"), ::testing::Not(HasSubstr("sigmoid"))));
    EXPECT_THAT(read_text(saved / "report.txt"), HasSubstr(GetParam()));
    expect_nothing_left();
  }
}

TEST_F(StandIn, WaitsAfterAFailedCompileBeforeTheNext) {
  if (!is_in_own_process()) return;
  const Model tested(shift_program(1), {.device = "ane"});
  const Fault fault("compile=timeout*1");
  error_of([] { Model(shift_program(2), {.device = "ane"}); });
  const ScopedVariable wait("MILANE_ANE_BACKOFF", "1e6");
  EXPECT_EQ(Model(shift_program(1), {.device = "ane"}).counters().compiles, 1)
      << "a cached one need not wait";
  const long before = stand_in_count("compiles");
  // Only a wait polls this often.
  const InterruptScope impatient([] {
    static int polls = 0;
    if (++polls == 20) throw Error(ErrorKind::invalid, "interrupted");
  });
  const devices::ProgramSource source{shift_program(3).text()};
  EXPECT_EQ(error_of([&] { devices::open_driver("ane")->load(source); }), "interrupted");
  EXPECT_EQ(stand_in_count("compiles"), before);
}

TEST_F(StandIn, IsRefusedInAForkedProcess) {
  if (!is_in_own_process()) return;
  const Binding binding = Model(shift_program(1), {.device = "ane"}).bind();
  const pid_t child = fork();
  if (child == 0)
    _exit(error_of([&] { binding.run(); }).find("after fork()") != std::string::npos ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace milane::testing

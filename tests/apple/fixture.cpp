#include "fixture.h"

#include "apple/child.h"
#include "apple/foundation.h"
#include "base/text.h"

namespace milane::testing {
namespace {

constexpr const char* kOwnProcess = "MILANE_TEST_OWN_PROCESS";
int faults_set = 0;

const auto kDrivers = ::testing::Values("ane:in-memory", "ane:client", "ane:e5rt");
std::string driver_test_name(const ::testing::TestParamInfo<std::string>& device) {
  return test_name_of(device.param);
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(All, EachDriver, kDrivers, driver_test_name);
INSTANTIATE_TEST_SUITE_P(All, EachStandInDriver, kDrivers, driver_test_name);

void StandIn::SetUp() {
  if (!engine_.has_stand_ins()) GTEST_SKIP() << "the stand-in frameworks were not built";
}

void EachDriver::SetUp() {
  if (!engine_.has_engine()) GTEST_SKIP() << "there is no engine, and no stand-in";
}

void EachStandInDriver::SetUp() {
  if (!engine_.has_stand_ins()) GTEST_SKIP() << "the stand-in frameworks were not built";
}

bool is_in_own_process() {
  if (environment(kOwnProcess)) return true;
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  const TemporaryFolder folder;
  apple::Child child({apple::own_executable(),
                      std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()},
                     {std::string(kOwnProcess) + "=1", "TMPDIR=" + folder.path().string()});
  const apple::Ending ending = child.finish(1800);
  EXPECT_TRUE(ending.succeeded()) << ending.text() << "\n" << child.output() << child.errors();
  EXPECT_THAT(child.output(), HasSubstr("[  PASSED  ] 1 test"));
  EXPECT_THAT(leftovers_in(folder.path()), ElementsAre());
  return false;
}

std::vector<std::string> leftovers_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with("GNUstep")) names.push_back(entry.path());
  }
  return names;
}

void expect_nothing_left() {
  for (const char* counter : {"programs", "surfaces", "models", "handles", "metal buffers"})
    EXPECT_EQ(stand_in_count(counter), 0) << counter;
  EXPECT_THAT(leftovers_in(apple::temporary_directory()), ElementsAre());
}

Program shift_program(double shift, const Shape& shape) {
  Builder b;
  return b.build({{"y", b.input("x", DType::fp16, shape) + shift}});
}

Fault::Fault(const std::string& faults)
    : variable_("MILANE_STANDIN_FAULT", faults + "," + std::to_string(++faults_set)) {}

}  // namespace milane::testing

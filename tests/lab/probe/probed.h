#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "support/engine.h"
#include "support/expect.h"

namespace milane::testing {

/// Runs commands against the stand-in frameworks, and skips without them.
class Probed : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!engine_.has_stand_ins()) GTEST_SKIP() << "the stand-in frameworks are not built";
  }

  static Outcome with_fault(const std::string& fault, const std::vector<std::string>& arguments) {
    return run_milane(arguments, {"MILANE_STANDIN_FAULT=" + fault});
  }
  /// For arguments that hold `--json`.
  static Json report(const std::vector<std::string>& arguments, const std::string& fault = {},
                     int status = 0) {
    const Outcome outcome = with_fault(fault, arguments);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return parse_json(outcome.out, "the report");
  }

 private:
  EngineScope engine_;
};

/// The first of `list` that has this value, or an empty object.
inline Json entry_with(const Json& list, const char* key, const Json& value) {
  for (const Json& entry : list) {
    if (entry.at(key) == value) return entry;
  }
  return Json::object();
}

}  // namespace milane::testing

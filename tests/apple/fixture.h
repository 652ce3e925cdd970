#pragma once

#include <string>

#include "base/file.h"
#include "milane/model.h"
#include "support/engine.h"
#include "support/expect.h"

namespace milane::testing {

/// Skips unless the stand-ins were built.
class StandIn : public ::testing::Test {
 protected:
  void SetUp() override;

 private:
  EngineScope engine_;
};

/// Once for each driver, whose device is the parameter: on the stand-ins, or else on the engine.
class EachDriver : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  static Model load(const Program& program) {
    return Model(program, {.device = GetParam(), .cache = false});
  }
  static bool is_e5rt() { return GetParam() == "ane:e5rt"; }

  EngineScope engine_;
};

/// The same, on the stand-ins only.
class EachStandInDriver : public EachDriver {
 protected:
  void SetUp() override;
};

/// For a test that uses up the process's compiles: runs it again in a process and a temporary
/// folder of its own, and returns false. There, it returns true.
bool is_in_own_process();

/// Expects that no program, surface, handle or staging folder is left. Needs its own process.
void expect_nothing_left();

/// A temporary folder's contents, less the empty folder that GNUstep keeps there.
std::vector<std::string> leftovers_in(const fs::path& folder);

/// An odd width, so that rows are padded.
inline const Shape kRowShape{1, 2, 1, 5};
/// y = x + shift. Programs differ by their shift.
Program shift_program(double shift, const Shape& shape = kRowShape);
inline Tensor filled(double value, const Shape& shape = kRowShape) {
  return Tensor::full(DType::fp16, shape, value);
}

/// Sets `MILANE_STANDIN_FAULT` while it lives. The stand-ins count a fault's uses until the setting
/// changes, so each is made unique.
class Fault {
 public:
  explicit Fault(const std::string& faults);

 private:
  ScopedVariable variable_;
};

}  // namespace milane::testing

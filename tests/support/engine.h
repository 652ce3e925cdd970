#pragma once

#include <optional>
#include <string>

#include "support/command.h"

namespace milane::testing {

/// While it lives, `ane` is the stand-in frameworks if they were built, and else the machine's own
/// engine if it has one. Commands that the test starts inherit that.
class EngineScope {
 public:
  EngineScope();

  bool has_stand_ins() const { return frameworks_.has_value(); }
  /// A test should skip without one.
  bool has_engine() const;

 private:
  std::optional<ScopedVariable> frameworks_;
  std::optional<ScopedVariable> back_off_;
};

/// One of the stand-ins' counters in this process: "programs", "surfaces", "compiles" and so on.
long stand_in_count(const char* counter);

/// "ane:in-memory" as "ane_in_memory", for the name of a parameterized test.
std::string test_name_of(std::string device);

}  // namespace milane::testing

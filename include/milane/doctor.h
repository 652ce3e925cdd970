#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "milane/export.h"

namespace milane {

struct DoctorOptions {
  /// Told the name of each check as it starts.
  std::function<void(std::string_view)> progress;
};

/// Holds no names or paths of the user's, so it can go in a bug report as it is.
struct MILANE_API DoctorResult {
  enum class Status : std::uint8_t { passed, failed, skipped };
  struct Check {
    std::string section;  ///< "machine", "interfaces", "drivers", "buffers", "queue" or "numerics".
    std::string name;
    Status status = Status::passed;
    std::string detail;
  };

  std::string version;
  std::string os;
  std::string processor;
  std::string chip;       ///< The target that programs are lowered for; empty with no engine.
  std::string device;     ///< What `ane` means here, such as "ane:in-memory"; empty if none works.
  bool stand_in = false;  ///< The frameworks were stand-ins, so this says nothing of hardware.
  std::vector<Check> checks;

  /// No check failed. A machine with no engine can pass.
  bool passed() const;
  std::string verdict() const;
  std::string text() const;
  std::string json() const;
};

/// `milane doctor`: what works on this machine. A failure is a result, not an exception.
MILANE_API DoctorResult doctor(const DoctorOptions& options = {});

}  // namespace milane

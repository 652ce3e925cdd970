#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace milane::apple {

/// What identifies this machine's kind, and nothing that identifies the machine.
struct System {
  std::string os;         ///< "macOS 26.1".
  std::string build;      ///< "25B78".
  std::string processor;  ///< "Apple M4 Pro"; off a Mac, the architecture.
  int macos_major = 0;    ///< 0 off a Mac.
};

System describe_system();

/// What `_ANEDeviceInfo` says.
struct EngineInfo {
  bool present = false;
  bool virtual_machine = false;
  std::string architecture;  ///< "h16g"; may be empty.
};

/// Throws `ErrorKind::device` where the framework does not open.
EngineInfo describe_engine();

/// The target to lower for, such as "m4-pro". Of the architecture only the number counts, since
/// sources dispute the suffixes. A chip newer than all that we know is taken for the newest; one
/// that says nothing is taken for the M1, whose programs every chip runs.
std::string chip_for(std::string_view processor, std::string_view architecture);

}  // namespace milane::apple

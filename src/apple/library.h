#pragma once

// Apple's libraries are opened at run time, so that the same source builds on every system.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace milane::apple {

enum class Framework : std::uint8_t {
  objc,
  core_foundation,
  foundation,
  io_surface,
  metal,
  neural_engine,
  espresso,
  io_kit,
  io_report,
  core_ml,
};

/// The address of an exported name, or null. Throws `ErrorKind::device` if the framework does not
/// open. It then stays open, since Objective-C classes cannot be unloaded.
void* find_symbol(Framework framework, const char* name);
/// The same, but throws where the name is missing.
void* require_symbol(Framework framework, const char* name);
void open_framework(Framework framework);

template <typename Signature>
Signature* find_function(Framework framework, const char* name) {
  return reinterpret_cast<Signature*>(find_symbol(framework, name));
}
template <typename Signature>
Signature* require_function(Framework framework, const char* name) {
  return reinterpret_cast<Signature*>(require_symbol(framework, name));
}

/// The file that stands for the framework: Apple's own, or its stand-in.
std::filesystem::path framework_path(Framework framework);

/// `MILANE_FRAMEWORKS`: a folder of stand-ins, such as `Metal.so`, to open in place of Apple's.
std::optional<std::filesystem::path> stand_in_folder();
/// Whether this process has opened a stand-in.
bool has_used_stand_ins();
/// Whether there are frameworks to open: Apple's own, or stand-ins.
bool has_frameworks();
/// Changes whenever the stand-ins do. Apple's own change only with the OS build.
std::string frameworks_identity();

/// Throws in a process that was forked, with no exec, after it opened a framework: the connections
/// to Apple's services do not survive that.
void refuse_forked_process();

}  // namespace milane::apple

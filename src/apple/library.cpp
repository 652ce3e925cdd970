#include "apple/library.h"

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <mutex>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"

namespace milane::apple {
namespace {

struct FrameworkFile {
  const char* path;
  const char* stand_in;
};

// In the order of `Framework`. GNUstep's Foundation brings its runtime with it.
constexpr std::array<FrameworkFile, 10> kFrameworkFiles{{
    {"/usr/lib/libobjc.A.dylib", "Foundation.so"},
    {"/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation", "Foundation.so"},
    {"/System/Library/Frameworks/Foundation.framework/Foundation", "Foundation.so"},
    {"/System/Library/Frameworks/IOSurface.framework/IOSurface", "IOSurface.so"},
    {"/System/Library/Frameworks/Metal.framework/Metal", "Metal.so"},
    {"/System/Library/PrivateFrameworks/AppleNeuralEngine.framework/AppleNeuralEngine",
     "AppleNeuralEngine.so"},
    {"/System/Library/PrivateFrameworks/Espresso.framework/Espresso", "Espresso.so"},
    {"/System/Library/Frameworks/IOKit.framework/IOKit", "IOKit.so"},
    {"/usr/lib/libIOReport.dylib", "IOReport.so"},
    {"/System/Library/Frameworks/CoreML.framework/CoreML", "CoreML.so"},
}};

#ifdef __APPLE__
constexpr bool kIsMac = true;
#else
constexpr bool kIsMac = false;
#endif

std::atomic<bool> opened_a_stand_in = false;
std::atomic<bool> was_forked = false;

void* handle_of(Framework framework) {
  static std::mutex mutex;
  static std::array<void*, kFrameworkFiles.size()> handles{};
  refuse_forked_process();
  const std::lock_guard lock(mutex);
  void*& handle = handles.at(static_cast<std::size_t>(framework));
  if (handle != nullptr) return handle;

  const FrameworkFile& file = kFrameworkFiles.at(static_cast<std::size_t>(framework));
  const std::optional<fs::path> folder = stand_in_folder();
  if (!folder && !kIsMac)
    fail_device("{} exists only on a Mac", fs::path(file.path).stem().string());
  handle = dlopen(framework_path(framework).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    fail_device("cannot open {}: {}", folder ? "a stand-in of MILANE_FRAMEWORKS" : "a framework",
                dlerror());
  }
  if (folder) opened_a_stand_in = true;
  static std::once_flag watching;
  std::call_once(watching, [] { pthread_atfork(nullptr, nullptr, [] { was_forked = true; }); });
  return handle;
}

}  // namespace

void open_framework(Framework framework) { handle_of(framework); }

void* find_symbol(Framework framework, const char* name) {
  return dlsym(handle_of(framework), name);
}

void* require_symbol(Framework framework, const char* name) {
  void* symbol = find_symbol(framework, name);
  if (symbol == nullptr) fail_device("this system's frameworks have no function {}", name);
  return symbol;
}

fs::path framework_path(Framework framework) {
  const FrameworkFile& file = kFrameworkFiles.at(static_cast<std::size_t>(framework));
  const std::optional<fs::path> folder = stand_in_folder();
  return folder ? *folder / file.stand_in : fs::path(file.path);
}

std::optional<fs::path> stand_in_folder() {
  const std::optional<std::string> folder = environment("MILANE_FRAMEWORKS");
  if (!folder) return std::nullopt;
  return fs::absolute(*folder);
}

bool has_used_stand_ins() { return opened_a_stand_in; }

bool has_frameworks() { return kIsMac || stand_in_folder(); }

std::string frameworks_identity() {
  const std::optional<fs::path> folder = stand_in_folder();
  if (!folder) return "system";
  std::set<std::string> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(*folder, ignored)) {
    const auto written = entry.last_write_time(ignored).time_since_epoch().count();
    files.insert(fmt::format("{} {}", entry.path().string(), static_cast<std::int64_t>(written)));
  }
  return join({files.begin(), files.end()}, "\n");
}

void refuse_forked_process() {
  if (!was_forked) return;
  fail_device(
      "the Neural Engine cannot be used after fork() in a process that had used it; start workers "
      "with exec, as Python's 'spawn' method does");
}

}  // namespace milane::apple

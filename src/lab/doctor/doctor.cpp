#include "milane/doctor.h"

#include <algorithm>
#include <cctype>

#include "apple/child.h"
#include "apple/e5rt.h"
#include "apple/neural_engine.h"
#include "apple/system.h"
#include "base/fail.h"
#include "base/text.h"
#include "devices/ane/ane.h"
#include "devices/ane/route.h"
#include "lab/doctor/trials.h"
#include "milane/version.h"

namespace milane {
namespace lab {
namespace {

// A path may hold the user's name. The user's own folders go first, since they may hold spaces.
std::string without_paths(std::string text) {
  for (const char* variable :
       {"MILANE_CACHE", "MILANE_FRAMEWORKS", "MILANE_HELPER", "TMPDIR", "HOME"}) {
    const std::string folder = environment(variable).value_or("");
    if (folder.size() < 2) continue;
    for (auto at = text.find(folder); at != std::string::npos; at = text.find(folder, at + 2))
      text.replace(at, folder.size(), "/-");
  }
  for (auto at = text.find('/'); at != std::string::npos; at = text.find('/', at + 1)) {
    const bool starts_path = at == 0 || std::isalnum(static_cast<unsigned char>(text[at - 1])) == 0;
    const std::size_t length = text.find_first_of(" \n\"'),:", at) - at;
    if (starts_path && text.compare(at, 8, "/System/") != 0) text.replace(at, length, "<path>");
  }
  return text;
}

class Examination {
 public:
  explicit Examination(const DoctorOptions& options) : options_(options) {
    const apple::System system = apple::describe_system();
    // A Linux kernel's release can name its machine; a macOS build cannot.
    result_ = {std::string(version()),
               system.macos_major > 0 ? fmt::format("{} ({})", system.os, system.build) : system.os,
               system.processor};
    result_.stand_in = apple::stand_in_folder().has_value();
  }

  DoctorResult run() && {
    check("machine", "cpu", [] { return try_arithmetic("cpu"); });
    check("machine", "sim", [] { return try_arithmetic("sim:m4"); });
    if (const auto reason = devices::ane::why_no_engine()) {
      const bool is_expected =
          !apple::has_frameworks() || reason->ends_with("has no Neural Engine");
      add("machine", "ane", is_expected ? Status::skipped : Status::failed, *reason);
      return std::move(result_);
    }
    const std::string architecture = apple::describe_engine().architecture;
    result_.chip = apple::chip_for(result_.processor, architecture);
    add("machine", "ane", Status::passed,
        fmt::format("architecture '{}', taken for {}", architecture, result_.chip));
    if (apple::helper_command().empty())
      add("machine", "helper process", Status::skipped,
          "no `milane` command was found, so drivers are tested in this process");
    check_interfaces();
    for (const std::string_view route : devices::ane::kRoutes) check_driver(route);
    if (result_.device.empty()) return std::move(result_);
    for (const DifferentialCase& trial : differential_cases()) {
      check("numerics", std::string(trial.name),
            [&] { return try_against_emulator(trial, result_.device, result_.chip); });
    }
    return std::move(result_);
  }

 private:
  using Status = DoctorResult::Status;

  void add(const char* section, std::string name, Status status, std::string detail) {
    result_.checks.push_back({section, std::move(name), status, without_paths(std::move(detail))});
  }

  bool check(const char* section, const std::string& name, FunctionRef<std::string()> trial) {
    if (options_.progress) options_.progress(name);
    try {
      add(section, name, Status::passed, trial());
      return true;
    } catch (const Error& error) {
      add(section, name, Status::failed, error.what());
      return false;
    }
  }

  void check_interfaces() {
    std::vector<const apple::Message*> messages = apple::in_memory_messages();
    for (const apple::Message* message : apple::client_messages()) {
      if (std::ranges::count(messages, message) == 0) messages.push_back(message);
    }
    for (const apple::Message* message : messages) {
      check("interfaces", message->title(), [&] {
        message->check();
        return std::string();
      });
    }
    check("interfaces", "e5rt functions", [] {
      const std::vector<std::string> missing = apple::e5rt::missing_functions();
      if (!missing.empty()) fail_device("missing: {}", join(missing, ", "));
      return std::string();
    });
  }

  // Only a driver that has passed in a child is let into this process.
  void check_driver(std::string_view route) {
    const std::string device = fmt::format("ane:{}", route);
    const bool works = check("drivers", device, [&] {
      if (const auto reason = devices::ane::test_route(route)) fail_device("{}", *reason);
      return std::string("gave the known answer");
    });
    if (!works) return;
    if (result_.device.empty()) result_.device = device;
    check("buffers", device + ", output to input", [&] { return try_chaining(device); });
    check("buffers", device + ", state", [&] { return try_state(device); });
    check("buffers", device + ", a wrapped IOSurface", [&] { return try_own_surface(device); });
    check("buffers", device + ", Metal", [&] { return try_metal(device); });
    check("queue", device, [&] { return try_queue(device); });
  }

  const DoctorOptions& options_;
  DoctorResult result_;
};

}  // namespace
}  // namespace lab

DoctorResult doctor(const DoctorOptions& options) { return lab::Examination(options).run(); }

}  // namespace milane

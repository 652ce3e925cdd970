#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "apple/surface.h"
#include "devices/engine/driver.h"

namespace milane::devices::ane {

/// In the order in which `ane` tries them.
inline constexpr std::array<std::string_view, 3> kRoutes{"in-memory", "client", "e5rt"};

/// One of Apple's ways to the engine, with no care for the limits on a process: a driver adds that.
/// A call that the framework declines throws `EngineFailure`, and leaves nothing behind.
class Route {
 public:
  virtual ~Route() = default;

  /// Null unless the system still has the program from an earlier compile, and it loads.
  virtual std::unique_ptr<LoadedProgram> load_compiled(const ProgramSource& source) = 0;
  virtual std::unique_ptr<LoadedProgram> compile_and_load(const ProgramSource& source) = 0;

  /// Whether `bind_stream` takes several calls. Each binding then loads its program once more.
  virtual bool has_streams() const { return false; }
  virtual std::unique_ptr<Evaluation> bind_stream(std::span<const Call> calls) {
    return calls.front().program->bind(calls.front().inputs, calls.front().outputs);
  }
};

// These throw `ErrorKind::device` where a method or function is missing or has changed.
std::unique_ptr<Route> make_in_memory_route();
std::unique_ptr<Route> make_client_route();
std::unique_ptr<Route> make_e5rt_route();
/// By its name in `kRoutes`.
std::unique_ptr<Route> make_route(std::string_view name);

/// Held by whatever is loaded on the engine, on any route: the limit is the process's.
class Slot {
 public:
  Slot() { ++taken_; }
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() { --taken_; }

  static int taken() { return taken_; }

 private:
  static inline std::atomic<int> taken_ = 0;
};

/// Appends `buffers` to `bound`. Throws unless each is a surface that holds its port: a route may
/// not look, and overrun it.
void add_surfaces(std::span<const DriverPort> ports, std::span<const Buffer> buffers,
                  std::vector<Buffer>& bound);
/// Throws if the host has one of these surfaces mapped.
void require_unmapped(std::span<const Buffer> surfaces);

/// Names a program by its content.
std::string digest_of(const ProgramSource& source);

}  // namespace milane::devices::ane

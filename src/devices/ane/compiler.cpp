#include "devices/ane/compiler.h"

#include <chrono>
#include <optional>
#include <thread>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/stopwatch.h"
#include "devices/ane/failure.h"
#include "devices/ane/helper.h"

namespace milane::devices::ane {
namespace {

// Compiles are reported to fail after 115 or 119 in one process.
constexpr int kCompilesInAProcess = 100;

class CompileBudget {
 public:
  std::unique_ptr<LoadedProgram> compile(Route& route, std::string_view name,
                                         const ProgramSource& source) {
    back_off();
    try {
      if (compiles_ >= kCompilesInAProcess && compile_in_child(name, source)) {
        if (auto program = route.load_compiled(source)) return program;
      }
      return compile_here(route, source);
    } catch (const EngineFailure& failure) {
      if (failure.step() == Step::compile) since_failure_.emplace();
      throw;
    }
  }

 private:
  // A burst of failed compiles stalls the compiler service, which the whole machine shares.
  void back_off() {
    const double seconds = seconds_setting("MILANE_ANE_BACKOFF", 15);
    while (since_failure_ && since_failure_->seconds() < seconds) {
      poll_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  // False where there is no helper to start.
  bool compile_in_child(std::string_view name, const ProgramSource& source) {
    std::vector<std::string> command = apple::helper_command();
    if (command.empty()) return false;
    if (!helper_ || !helper_->is_alive() || helper_compiles_ >= kCompilesInAProcess) {
      helper_.emplace(std::move(command));
      helper_compiles_ = 0;
    }
    ++helper_compiles_;
    helper_->compile(name, source);
    return true;
  }

  // Past the budget too, since one source finds no such limit.
  std::unique_ptr<LoadedProgram> compile_here(Route& route, const ProgramSource& source) {
    ++compiles_;
    try {
      return route.compile_and_load(source);
    } catch (const EngineFailure& failure) {
      if (compiles_ <= kCompilesInAProcess || failure.kind() != ErrorKind::refused) throw;
      throw EngineFailure(
          Step::compile, ErrorKind::device,
          fmt::format(
              "Apple's compiler failed on this process's compile number {}\n  likely cause: "
              "the limit of about 119, which only a child process avoids\n  next step: set "
              "MILANE_HELPER to the `milane` command, or start the process again",
              compiles_));
    }
  }

  int compiles_ = 0;
  std::optional<Stopwatch> since_failure_;
  std::optional<Helper> helper_;
  int helper_compiles_ = 0;
};

}  // namespace

std::unique_ptr<LoadedProgram> load_within_budget(Route& route, std::string_view name,
                                                  const ProgramSource& source) {
  static CompileBudget budget;
  apple::refuse_forked_process();
  if (auto program = route.load_compiled(source)) return program;
  return budget.compile(route, name, source);
}

}  // namespace milane::devices::ane

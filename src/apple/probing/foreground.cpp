#include "apple/probing/foreground.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "apple/child.h"
#include "base/fail.h"

namespace milane::apple {
namespace {

class InterruptsIgnored {
 public:
  InterruptsIgnored() {
    struct sigaction ignore{};
    ignore.sa_handler = SIG_IGN;
    sigaction(SIGINT, &ignore, &before_);
  }
  InterruptsIgnored(const InterruptsIgnored&) = delete;
  InterruptsIgnored& operator=(const InterruptsIgnored&) = delete;
  ~InterruptsIgnored() { sigaction(SIGINT, &before_, nullptr); }

 private:
  struct sigaction before_{};
};

pid_t start_job(const Foreground& job) {
  const std::vector<std::string> settings = environment_with(job.variables);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (job.to_stderr) posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // A signal that we ignore would stay ignored.
  sigset_t restored;
  sigemptyset(&restored);
  for (const int signal : {SIGINT, SIGPIPE, SIGXFSZ}) sigaddset(&restored, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  pid_t process = 0;
  const int code = posix_spawnp(&process, job.command[0].c_str(), &actions, &attributes,
                                pointers_to(job.command).data(), pointers_to(settings).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) fail("cannot run '{}': {}", job.command[0], std::strerror(code));
  return process;
}

}  // namespace

int run_in_foreground(const Foreground& job, FunctionRef<void()> meanwhile) {
  if (job.command.empty()) fail("there is no command to run");
  const InterruptsIgnored ignored;
  const pid_t process = start_job(job);
  int status = 0;
  while (waitpid(process, &status, WNOHANG) == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    meanwhile();
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace milane::apple

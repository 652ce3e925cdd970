#include "apple/child.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "milane/apple.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it nowhere.

namespace milane {
namespace apple {
namespace {

std::mutex helper_mutex;
std::vector<std::string> chosen_helper;

// A socket, not a pipe, since a write to it can decline SIGPIPE without touching the host's
// handler.
#ifdef __APPLE__
constexpr int kSocketFlags = 0;
constexpr int kSendFlags = 0;
constexpr int kSpawnFlags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_CLOEXEC_DEFAULT;
#else
constexpr int kSocketFlags = SOCK_CLOEXEC;
constexpr int kSendFlags = MSG_NOSIGNAL;
constexpr int kSpawnFlags = POSIX_SPAWN_SETSIGMASK;
#endif

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | kSocketFlags, 0, ends.data()) != 0)
    fail_device("cannot start a child process: {}", std::strerror(errno));
#ifdef __APPLE__
  const int on = 1;
  setsockopt(ends[0], SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
#endif
  return ends;
}

// The folder of the file that holds this code: a shared library, or else the program.
fs::path library_folder() {
  Dl_info info{};
  const bool found = dladdr(&helper_mutex, &info) != 0 && info.dli_fname != nullptr;
  const fs::path file = found && info.dli_fname[0] == '/' ? info.dli_fname : own_executable();
  std::error_code ignored;
  return fs::canonical(file, ignored).parent_path();
}

}  // namespace

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& variables) {
  std::vector<std::string> all = variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('=') + 1);
    const auto replaces = [&](const std::string& variable) { return variable.starts_with(name); };
    if (std::ranges::none_of(variables, replaces)) all.emplace_back(text);
  }
  return all;
}

std::string Ending::text() const {
  if (timed_out) return "hung, and was stopped";
  if (signal != 0) return fmt::format("crashed with signal {}", signal);
  return fmt::format("ended with status {}", status);
}

Child::Child(const std::vector<std::string>& command, const std::vector<std::string>& variables) {
  const char* program = command.at(0).c_str();
  const std::vector<std::string> settings = environment_with(variables);
  const std::vector<char*> argv = pointers_to(command);
  const std::vector<char*> envp = pointers_to(settings);
  const fs::path errors = folder_ / "stderr";
  const std::array<int, 2> ends = socket_pair();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, kSpawnFlags);
  const int code = posix_spawn(&process_, program, &actions, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);

  close(ends[1]);
  socket_ = ends[0];
  if (code == 0) return;
  close(socket_);
  fail_device("cannot start {}: {}", program, std::strerror(code));
}

Child::~Child() {
  close(socket_);
  if (has_ended(/*wait=*/false)) return;
  kill(process_, SIGKILL);
  has_ended(/*wait=*/true);
}

void Child::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t sent = send(socket_, text.data(), text.size(), kSendFlags);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) text.remove_prefix(sent);
  }
}

// Waits a moment for output, and says whether any came.
bool Child::receive() {
  poll_interrupt();
  pollfd waiting{output_ended_ ? -1 : socket_, POLLIN, 0};
  if (poll(&waiting, 1, output_ended_ ? 1 : 50) <= 0) return false;
  std::array<char, 4096> piece{};
  const ssize_t count = read(socket_, piece.data(), piece.size());
  if (count > 0) output_.append(piece.data(), count);
  output_ended_ = count == 0 || (count < 0 && errno != EINTR);
  return count > 0;
}

// A host that ignores SIGCHLD leaves no status to collect, which then reads as 0.
bool Child::has_ended(bool wait) {
  while (!ending_) {
    int status = 0;
    const pid_t ended = waitpid(process_, &status, wait ? 0 : WNOHANG);
    if (ended == 0) return false;
    if (ended < 0 && errno == EINTR) continue;
    ending_ = WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)}
                                  : Ending{.status = WEXITSTATUS(status)};
  }
  return true;
}

std::optional<std::string> Child::read_line(double seconds) {
  const Stopwatch clock;
  while (output_.find('\n') == std::string::npos) {
    if (output_ended_ || clock.seconds() > seconds) return std::nullopt;
    receive();
  }
  std::string line = output_.substr(0, output_.find('\n'));
  output_.erase(0, line.size() + 1);
  return line;
}

Ending Child::finish(double seconds) {
  shutdown(socket_, SHUT_WR);
  const Stopwatch clock;
  while (clock.seconds() <= seconds) {
    const bool ended = has_ended(/*wait=*/false);
    if (!receive() && ended) break;
  }
  if (!has_ended(/*wait=*/false)) {
    kill(process_, SIGKILL);
    has_ended(/*wait=*/true);
    ending_ = Ending{.timed_out = true};
  }
  return *ending_;
}

std::string Child::errors() const {
  return std::string(as_text(map_file(folder_ / "stderr").bytes()));
}

fs::path own_executable() {
  std::error_code ignored;
#ifdef __APPLE__
  std::array<char, 4096> path{};
  std::uint32_t size = path.size();
  _NSGetExecutablePath(path.data(), &size);
  return fs::canonical(path.data(), ignored);
#else
  return fs::canonical("/proc/self/exe", ignored);
#endif
}

std::vector<std::string> helper_command() {
  if (const std::optional<std::string> path = environment("MILANE_HELPER")) {
    return *path == "none" ? std::vector<std::string>() : std::vector{*path};
  }
  const std::lock_guard lock(helper_mutex);
  if (!chosen_helper.empty()) return chosen_helper;
  const fs::path folder = library_folder();
  for (const char* place : {"milane", "bin/milane", "../bin/milane"}) {
    const fs::path path = folder / place;
    std::error_code ignored;
    if (path.is_absolute() && fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0)
      return {path.string()};
  }
  return {};
}

}  // namespace apple

void set_helper_command(std::vector<std::string> command) {
  const std::lock_guard lock(apple::helper_mutex);
  apple::chosen_helper = std::move(command);
}

}  // namespace milane

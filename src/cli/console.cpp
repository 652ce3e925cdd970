#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/fail.h"
#include "base/text.h"
#include "cli/command.h"

namespace milane::cli {
namespace {

bool progress_is_shown = false;

bool put(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace

void print(std::string_view text) {
  show_progress({});
  if (!put(stdout, printable(text))) fail("cannot write to stdout: {}", std::strerror(errno));
}

void report(std::string_view text) {
  show_progress({});
  put(stderr, printable(text));
}

void show_progress(std::string_view text) {
  if ((text.empty() && !progress_is_shown) || isatty(STDERR_FILENO) == 0) return;
  progress_is_shown = !text.empty();
  put(stderr, "\r" + printable(text) + "\x1b[K");
}

}  // namespace milane::cli

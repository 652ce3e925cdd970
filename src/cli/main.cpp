#include <algorithm>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <new>
#include <optional>

#include "apple/library.h"
#include "base/fail.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/parser.h"
#include "devices/ane/helper.h"
#include "milane/apple.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace milane::cli {
namespace {

void apply_limits(const Arguments& arguments) {
  for (const std::string& setting : arguments.list("--limit")) {
    const std::vector<std::string> parts = split(setting, '=');
    const std::optional<std::int64_t> value =
        parts.size() == 2 ? parse_integer(parts[1]) : std::nullopt;
    if (!value || *value < 0) fail("--limit needs NAME=N, not '{}'", setting);
    set_limit(parse_limit(parts[0]), *value);
  }
}

int report_failure(const Error& error, bool as_json) {
  report(fmt::format("{}{}\n", error.diagnostics().empty() ? "milane: " : "", error.what()));
  if (as_json) {
    Json json = json_report();
    json["error"] = error.what();
    json["diagnostics"] = Json::array();
    for (const Diagnostic& each : error.diagnostics()) json["diagnostics"].push_back(to_json(each));
    std::puts(dump(json).c_str());
  }
  return static_cast<int>(error.kind());
}

int run_command_line(int argc, const char* const* argv) {
  // A mistake in the usage is reported as JSON too, so this cannot wait for the parser.
  const char* const* const end = std::find(argv, argv + argc, std::string_view("--"));
  const bool as_json = std::find(argv, end, std::string_view("--json")) != end;
  try {
    if (argc == 2 && argv[1] == devices::ane::kHelperArgument) {
      devices::ane::serve_as_helper(std::cin, print);
      return 0;
    }
    set_helper_command({apple::own_executable().string()});
    const std::optional<Request> request = parse_command_line(argc, argv);
    if (!request) return 0;
    apply_limits(request->arguments);
    return request->command->run(request->arguments);
  } catch (const Error& error) {
    return report_failure(error, as_json);
  } catch (const std::bad_alloc&) {
    return report_failure({ErrorKind::invalid, "out of memory"}, as_json);
  } catch (const std::length_error&) {
    return report_failure({ErrorKind::invalid, "out of memory"}, as_json);
  } catch (const std::exception& error) {
    return report_failure({ErrorKind::invalid, error.what()}, as_json);
  }
}

}  // namespace
}  // namespace milane::cli

int main(int argc, char** argv) {
  // A closed pipe or a file-size limit is then an error with a message, not a silent death.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Each pass frees a whole function. Fast bins put off merging its pieces until they are cold.
  mallopt(M_MXFAST, 0);
#endif
  const int status = milane::cli::run_command_line(argc, argv);
  if (milane::apple::has_used_stand_ins()) {
    milane::cli::report(
        "milane: this ran on stand-in frameworks (MILANE_FRAMEWORKS), not on a Neural Engine\n");
  }
  return status;
}

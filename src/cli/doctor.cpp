#include "milane/doctor.h"

#include "cli/commands.h"

namespace milane::cli {
namespace {

int run_doctor(const Arguments& arguments) {
  const DoctorResult result = doctor({.progress = show_progress});
  print_result(arguments, result);
  return result.passed() ? 0 : 1;
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor",
          .summary = "Test what works on this machine, and print a report to send with a bug",
          .example = "milane doctor",
          .run = run_doctor};
}

}  // namespace milane::cli

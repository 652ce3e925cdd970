#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/json.h"
#include "base/text.h"
#include "milane/doctor.h"

namespace milane {
namespace {

using Status = DoctorResult::Status;

std::string_view word_for(Status status, const std::array<std::string_view, 3>& words) {
  return words.at(static_cast<std::size_t>(status));
}

}  // namespace

bool DoctorResult::passed() const {
  return std::ranges::count(checks, Status::failed, &Check::status) == 0;
}

std::string DoctorResult::verdict() const {
  const std::string engine = stand_in ? "The stand-in engine" : "The Neural Engine";
  const std::string failures =
      plural(std::ranges::count(checks, Status::failed, &Check::status), "check") +
      " failed; please send this report.";
  if (!device.empty())
    return fmt::format("{} works through {}{}", engine, device,
                       passed() ? "." : ", but " + failures);
  if (passed()) return "There is no Neural Engine here. The devices cpu and sim:m1 to sim:m6 work.";
  return fmt::format("{} cannot be used: {}", engine, failures);
}

std::string DoctorResult::text() const {
  std::string out = fmt::format("milane {} on {}, {}\n", version, os, processor);
  if (stand_in) out += "stand-in frameworks: nothing below ran on Apple hardware\n";
  std::vector<std::string> sections;
  for (const Check& check : checks) {
    if (std::ranges::count(sections, check.section) == 0) sections.push_back(check.section);
  }
  for (const std::string& section : sections) {
    out += fmt::format("\n{}\n", section);
    for (const Check& check : checks) {
      if (check.section != section) continue;
      out += fmt::format("  {:<5} {}{}{}\n", word_for(check.status, {"ok", "FAIL", "-"}),
                         check.name, check.detail.empty() ? "" : ": ",
                         join(split(check.detail, '\n'), "\n        "));
    }
  }
  return printable(fmt::format("{}\n{}\n", out, verdict()));
}

std::string DoctorResult::json() const {
  Json out = json_report();
  out.update({{"version", version},
              {"os", os},
              {"processor", processor},
              {"chip", chip},
              {"device", device},
              {"stand_in", stand_in},
              {"passed", passed()},
              {"verdict", verdict()},
              {"checks", Json::array()}});
  for (const Check& check : checks) {
    out["checks"].push_back({{"section", check.section},
                             {"name", check.name},
                             {"status", word_for(check.status, {"passed", "failed", "skipped"})},
                             {"detail", check.detail}});
  }
  return dump(out);
}

}  // namespace milane

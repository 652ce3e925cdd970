#include "milane/check.h"

#include "base/text.h"
#include "capi/boundary.h"

using namespace milane;
using namespace milane::capi;

struct milane_report {
  CheckResult result;
  std::string text = result.text();
  std::string json = result.json();
};

namespace {

std::vector<std::string> comma_list(const char* text) {
  std::vector<std::string> items;
  for (const std::string& item : split(text_or_empty(text), ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

}  // namespace

milane_status milane_check(const char* path, const milane_check_options* options,
                           milane_report** report) {
  return make_handle(report, [&] {
    const milane_check_options given = read_struct(options, "options");
    return check(std::filesystem::path(required_text(path, "path")),
                 {.targets = comma_list(given.targets),
                  .route = text_or_empty(given.route),
                  .function = text_or_empty(given.function),
                  .fail_on = given.fail_on_warning ? Level::warning : Level::error,
                  .allow = comma_list(given.allow),
                  .min_engine_share = given.min_engine_share});
  });
}

milane_status milane_report_verdict(const milane_report* report, milane_verdict* verdict) {
  return guarded([&] {
    const CheckResult& result = required(report, "report").result;
    write_struct(
        verdict,
        {0, result.passed(), result.groups.size(), report->text.c_str(), report->json.c_str()},
        "verdict");
  });
}

milane_status milane_report_diagnostic(const milane_report* report, size_t index,
                                       milane_diagnostic* diagnostic) {
  return guarded([&] {
    const std::vector<CheckResult::Group>& groups = required(report, "report").result.groups;
    if (index >= groups.size())
      fail("there is no diagnostic {}: the report has {}", index, groups.size());
    const Diagnostic& found = groups[index].diagnostic;
    const Location& at = found.location;
    write_struct(diagnostic,
                 {0, static_cast<milane_level>(found.level), found.rule.c_str(), found.op.c_str(),
                  at.file ? at.file->path.c_str() : "", at.line, at.column, found.message.c_str(),
                  found.fix.c_str(), found.source.c_str()},
                 "diagnostic");
  });
}

void milane_report_release(milane_report* report) { delete report; }

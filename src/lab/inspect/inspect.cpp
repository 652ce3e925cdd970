#include "milane/inspect.h"

#include <unordered_map>

#include "base/fail.h"
#include "base/text.h"
#include "formats/compiled/bundle_cache.h"
#include "formats/compiled/e5.h"
#include "formats/compiled/program.h"
#include "lab/inspect/survey.h"

namespace milane {
namespace {

/// A file goes by what it holds, and by its extension only if that does not tell.
lab::Survey survey_path(const fs::path& path, bool with_ops) {
  if (const std::vector<fs::path> caches = formats::find_bundle_caches(path); !caches.empty())
    return lab::survey_caches(caches);
  if (std::error_code ignored; fs::is_regular_file(path, ignored)) {
    const Tensor file = map_file(path);
    const Bytes bytes = file.bytes();
    const std::string extension = extension_of(path);
    if (formats::is_lfs_pointer(bytes)) return lab::survey_model(path, with_ops);
    if (formats::is_hwx(bytes)) return lab::survey_hwx(bytes);
    if (formats::is_ane(bytes) || extension == ".ane" || extension == ".anec")
      return lab::survey_ane(bytes);
    if (formats::has_e5_header(bytes) || extension == ".e5") return lab::survey_e5(bytes);
    if (extension == ".hwx") return lab::survey_hwx(bytes);
  }
  return lab::survey_model(path, with_ops);
}

std::string fault_of(const fs::path& path, const lab::Survey& survey, Json& json) {
  if (!survey.stop) return "";
  json["stopped"] = {
      {"path", path.string()}, {"offset", survey.stop->offset()}, {"reason", survey.stop->what()}};
  return fmt::format("{}: decoding stopped {}", path.string(), survey.stop->what());
}

/// A name may come twice, as for a register that a task writes twice.
void number_repeats(lab::Facts& facts) {
  std::unordered_map<std::string, int> seen;
  for (auto& fact : facts)
    if (const int count = ++seen[fact.first]; count > 1) fact.first += fmt::format(" ({})", count);
}

Json differences_between(lab::Facts before, lab::Facts after) {
  number_repeats(before);
  number_repeats(after);
  std::unordered_map<std::string_view, std::string_view> unmatched(after.begin(), after.end());
  Json list = Json::array();
  for (const auto& [name, value] : before) {
    const auto other = unmatched.extract(name);
    if (!other || other.mapped() != value)
      list.push_back(
          {{"name", name}, {"before", value}, {"after", other ? Json(other.mapped()) : Json()}});
  }
  for (const auto& [name, value] : after)
    if (unmatched.contains(name))
      list.push_back({{"name", name}, {"before", nullptr}, {"after", value}});
  return list;
}

std::string show_differences(const Json& differences) {
  std::string out;
  for (const Json& difference : differences) {
    const auto text = [&](const char* key) { return difference[key].get<std::string>(); };
    if (difference["after"].is_null()) {
      out += fmt::format("- {}: {}\n", text("name"), text("before"));
    } else if (difference["before"].is_null()) {
      out += fmt::format("+ {}: {}\n", text("name"), text("after"));
    } else {
      out += fmt::format("~ {}: {} -> {}\n", text("name"), text("before"), text("after"));
    }
  }
  return out +
         (differences.empty() ? "no differences" : plural(std::ssize(differences), "difference")) +
         "\n";
}

Inspection compare_paths(const fs::path& first, const fs::path& second) {
  lab::Survey before = survey_path(first, true);
  lab::Survey after = survey_path(second, true);
  if (before.family != after.family) {
    fail("cannot compare {} ({}) with {} ({})", first.string(), before.family, second.string(),
         after.family);
  }
  Json json = json_report();
  json["differences"] = differences_between(std::move(before.facts), std::move(after.facts));
  std::string fault = before.stop ? fault_of(first, before, json) : fault_of(second, after, json);
  return {printable(show_differences(json["differences"])), dump(json), std::move(fault)};
}

}  // namespace

Inspection inspect(const std::filesystem::path& path, const InspectOptions& options) {
  if (!options.diff.empty()) return compare_paths(path, options.diff);
  lab::Survey survey = survey_path(path, false);
  std::string fault = fault_of(path, survey, survey.json);
  return {printable(survey.text), dump(survey.json), std::move(fault)};
}

}  // namespace milane

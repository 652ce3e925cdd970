#include "base/json.h"

#include "base/fail.h"
#include "base/file.h"
#include "base/json_fault.h"

namespace milane {
namespace {

constexpr int kReportVersion = 1;

}  // namespace

Json parse_json(std::string_view text, std::string_view what) {
  const auto bound_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxNesting) fail("{} nests deeper than the limit of {}", what, kMaxNesting);
    return true;
  };
  try {
    return Json::parse(text.begin(), text.end(), bound_depth, /*allow_exceptions=*/true,
                       /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    fail("{} is not valid JSON: {}", what, json_fault(error));
  }
}

Json read_json(const std::filesystem::path& path) {
  return parse_json(read_text(path), fmt::format("'{}'", path.string()));
}

Json json_report() { return {{"format_version", kReportVersion}}; }

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

int check_format_version(const Json& json, int newest, std::string_view what) {
  const auto version = json.find("format_version");
  if (version == json.end() || !version->is_number_integer() || *version < 1) {
    fail("{} has no valid format_version", what);
  }
  if (*version > newest) {
    fail("{} has format version {}, and this milane reads up to {}; update milane", what,
         version->dump(), newest);
  }
  return version->get<int>();
}

Json to_json(const Location& location) {
  return {{"file", location.file ? location.file->path : ""},
          {"line", location.line},
          {"column", location.column}};
}

Json to_json(const Diagnostic& diagnostic) {
  return {{"level", name_of(diagnostic.level)},
          {"rule", diagnostic.rule},
          {"op", diagnostic.op},
          {"location", to_json(diagnostic.location)},
          {"message", diagnostic.message},
          {"fix", diagnostic.fix},
          {"source", diagnostic.source}};
}

}  // namespace milane

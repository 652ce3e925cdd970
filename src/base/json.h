#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <string>
#include <string_view>

#include "milane/diagnostic.h"

namespace milane {

/// Keeps the order of its keys, and so finds one in linear time: not for large maps.
using Json = nlohmann::ordered_json;

/// Throws, naming `what`, for bad syntax or nesting past the limit. Comments are allowed.
Json parse_json(std::string_view text, std::string_view what);
Json read_json(const std::filesystem::path& path);

/// The start of every `--json` output: an object that holds its `format_version`.
Json json_report();
/// Indented unless `indent` is negative. Bytes that are not UTF-8 are replaced.
std::string dump(const Json& json, int indent = 2);

/// Throws unless `json["format_version"]` is from 1 to `newest`. `what` names the stored thing.
int check_format_version(const Json& json, int newest, std::string_view what);

Json to_json(const Location& location);
Json to_json(const Diagnostic& diagnostic);

}  // namespace milane

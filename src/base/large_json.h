#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace milane {

/// Sorts its keys, and so finds one in logarithmic time: for vocabularies and tables of tensors.
using LargeJson = nlohmann::json;

/// Throws, naming `what`, for bad syntax or nesting past the limit.
LargeJson parse_large_json(std::string_view text, std::string_view what);

}  // namespace milane

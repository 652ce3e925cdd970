#include "base/large_json.h"

#include <algorithm>

#include "base/fail.h"
#include "base/json_fault.h"

namespace milane {
namespace {

bool nests_within(const LargeJson& json, int levels) {
  if (!json.is_structured()) return true;
  return levels > 0 && std::all_of(json.begin(), json.end(), [&](const LargeJson& child) {
           return nests_within(child, levels - 1);
         });
}

}  // namespace

LargeJson parse_large_json(std::string_view text, std::string_view what) {
  try {
    // Parsing and freeing use no recursion, so the depth can be checked afterwards.
    LargeJson json = LargeJson::parse(text, nullptr, true, true);
    if (!nests_within(json, kMaxNesting))
      fail("{} is nested deeper than the limit of {}", what, kMaxNesting);
    return json;
  } catch (const LargeJson::exception& error) {
    fail("{} is not valid JSON: {}", what, json_fault(error));
  }
}

}  // namespace milane

#pragma once

// Each kind of file is surveyed as JSON. Its text and its differences are both made from that.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/json.h"
#include "formats/bytes.h"

namespace milane::lab {

/// Statements that two files can differ in, each a name and a value.
using Facts = std::vector<std::pair<std::string, std::string>>;

struct Survey {
  std::string family;  ///< Only files of one family can be compared: "MIL program".
  Json json = json_report();
  std::string text;
  Facts facts;
  std::optional<formats::DecodeError> stop;

  /// Adds the fields of `object` to the JSON, the text and the facts.
  void add(const Json& object);
};

/// `with_ops` adds a fact for each op and constant, which reads all the weights.
Survey survey_model(const fs::path& path, bool with_ops);
Survey survey_hwx(Bytes file);
Survey survey_ane(Bytes file);
Survey survey_e5(Bytes file);
Survey survey_caches(const std::vector<fs::path>& caches);

}  // namespace milane::lab

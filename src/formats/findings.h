#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "milane/diagnostic.h"

namespace milane::formats {

/// The faults that a reader can step over.
struct Findings {
  std::vector<Diagnostic> diagnostics;
  std::vector<Diagnostic> contradictions;
  std::string op;  ///< The name of the statement that is being read.

  Diagnostic make(std::string_view rule, Location at, std::string message, std::string fix) const {
    return {Level::error, std::string(rule), op, std::move(at), std::move(message), std::move(fix)};
  }
  void add(std::string_view rule, Location at, std::string message, std::string fix = {}) {
    diagnostics.push_back(make(rule, std::move(at), std::move(message), std::move(fix)));
  }
};

}  // namespace milane::formats

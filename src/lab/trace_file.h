#pragma once

#include <span>
#include <string>

#include "base/file.h"
#include "base/json.h"
#include "milane/model.h"

namespace milane::lab {

/// An event, with its track and what a click on it shows.
struct TraceSpan {
  TraceEvent event;
  int process = 1;
  int thread = 1;
  Json details;
};

/// In Chrome's trace event format, which Perfetto opens.
std::string trace_json(std::span<const TraceSpan> spans);
void write_trace(const fs::path& path, std::span<const TraceEvent> events);

}  // namespace milane::lab

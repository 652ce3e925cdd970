#include "lab/trace_file.h"

namespace milane::lab {

std::string trace_json(std::span<const TraceSpan> spans) {
  Json trace = json_report();
  Json& list = trace["traceEvents"] = Json::array();
  for (const TraceSpan& span : spans) {
    list.push_back({{"name", span.event.name},
                    {"cat", span.event.kind},
                    {"ph", "X"},
                    {"ts", span.event.start_us},
                    {"dur", span.event.duration_us},
                    {"pid", span.process},
                    {"tid", span.thread}});
    if (!span.details.is_null()) list.back()["args"] = span.details;
  }
  return dump(trace, -1) + "\n";
}

void write_trace(const fs::path& path, std::span<const TraceEvent> events) {
  std::vector<TraceSpan> spans;
  for (const TraceEvent& event : events) spans.push_back({event});
  write_file(path, trace_json(spans));
}

}  // namespace milane::lab

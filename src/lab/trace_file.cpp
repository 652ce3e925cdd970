#include "lab/trace_file.h"

#include "base/json.h"

namespace milane::lab {

void write_trace(const fs::path& path, std::span<const TraceEvent> events) {
  Json trace = json_report();
  Json& list = trace["traceEvents"] = Json::array();
  for (const TraceEvent& event : events) {
    list.push_back({{"name", event.name},
                    {"cat", event.kind},
                    {"ph", "X"},
                    {"ts", event.start_us},
                    {"dur", event.duration_us},
                    {"pid", 1},
                    {"tid", 1}});
  }
  write_file(path, dump(trace, -1) + "\n");
}

}  // namespace milane::lab

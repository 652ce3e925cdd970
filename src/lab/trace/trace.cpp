#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "apple/library.h"
#include "apple/probing/foreground.h"
#include "base/fail.h"
#include "base/text.h"
#include "lab/probe/steps.h"
#include "lab/trace_file.h"

namespace milane {
namespace {

#ifdef __APPLE__
constexpr const char* kTraceLibrary = "libmilane_trace.dylib";
constexpr const char* kPreloadVariable = "DYLD_INSERT_LIBRARIES";
#else
constexpr const char* kTraceLibrary = "libmilane_trace.so";
constexpr const char* kPreloadVariable = "LD_PRELOAD";
#endif

fs::path find_trace_library() {
  if (const std::optional<std::string> path = environment("MILANE_TRACE_LIBRARY")) {
    if (!fs::is_regular_file(*path)) fail("MILANE_TRACE_LIBRARY names no file: {}", *path);
    return fs::absolute(*path);
  }
  lab::Words programs = apple::helper_command();
  programs.resize(1);
  programs.push_back(apple::own_executable());
  for (const std::string& program : programs) {
    std::error_code ignored;
    const fs::path folder = fs::canonical(program, ignored).parent_path();
    for (const char* place : {".", "..", "../lib", "../lib64"}) {
      const fs::path path = folder / place / kTraceLibrary;
      if (path.is_absolute() && fs::is_regular_file(path, ignored)) return path;
    }
  }
  fail_device("{} is not installed with `milane`; set MILANE_TRACE_LIBRARY to its path",
              kTraceLibrary);
}

std::string logged_text(const Json& record, const char* key) {
  const auto bytes = record.value(key, std::vector<unsigned char>());
  return {bytes.begin(), bytes.end()};
}

lab::TraceSpan span_of(const Json& begin) {
  lab::TraceSpan span{{begin.at("kind"), begin.at("kind"), begin.at("us")},
                      begin.at("process"),
                      begin.at("thread")};
  span.details = {{"method", begin.at("method")},
                  {"model", logged_text(begin, "model")},
                  {"key", logged_text(begin, "key")}};
  for (const char* side : {"inputs", "outputs"}) {
    for (const Json& buffer : begin.value(side, Json::array())) {
      span.details[side].push_back(
          {{"symbol", buffer.at(0)}, {"surface", buffer.at(1)}, {"bytes", buffer.at(2)}});
    }
  }
  span.details["result"] = "never returned";
  return span;
}

/// What the injected library wrote, from every process of the command.
struct CallLog {
  bool is_attached = false;
  std::vector<lab::TraceSpan> spans;
  std::set<std::string> remarks;

  explicit CallLog(std::string_view text) {
    for (const std::string& line : split(text, '\n')) {
      try {
        if (!line.empty()) add(Json::parse(line));
      } catch (const Json::exception&) {
        remarks.insert("part of the log is broken; the disk may be full");
      }
    }
    const double first = spans.empty() ? 0 : std::ranges::min(spans, {}, start_of).event.start_us;
    for (lab::TraceSpan& span : spans) span.event.start_us -= first;
  }

 private:
  static double start_of(const lab::TraceSpan& span) { return span.event.start_us; }

  void add(const Json& record) {
    const std::string event = record.at("event");
    const std::pair<int, int> thread{record.at("process"), record.at("thread")};
    if (event == "attached") {
      is_attached = true;
    } else if (event == "failed") {
      remarks.insert("a process could not open the framework: " + logged_text(record, "error"));
    } else if (event == "changed") {
      remarks.insert(record.value("method", "") + " has other types now, and was not traced");
    } else if (event == "begin") {
      spans.push_back(span_of(record));
      open_[thread] = spans.size() - 1;
    } else if (open_.contains(thread)) {
      lab::TraceSpan& span = spans[open_[thread]];
      span.event.start_us = record.at("start");
      span.event.duration_us = record.at("us").get<double>() - span.event.start_us;
      span.details["result"] = record.at("ok").get<bool>() ? "ok" : "failed";
      if (record.contains("error")) span.details["error"] = logged_text(record, "error");
    }
  }

  std::map<std::pair<int, int>, std::size_t> open_;  // Each thread's latest span.
};

std::vector<TraceResult::Calls> tally_calls(const std::vector<lab::TraceSpan>& spans) {
  std::vector<TraceResult::Calls> all{{"compile"}, {"load"}, {"evaluate"}, {"unload"}};
  for (TraceResult::Calls& calls : all) {
    for (const lab::TraceSpan& span : spans) {
      if (span.event.kind != calls.kind) continue;
      ++calls.count;
      calls.failed += span.details.at("result") == "ok" ? 0 : 1;
      calls.milliseconds += span.event.duration_us / 1000;
    }
  }
  return all;
}

[[noreturn]] void fail_to_attach(const TraceOptions& options, const CallLog& log, int status) {
  if (!log.remarks.empty()) fail_device("nothing was traced: {}", *log.remarks.begin());
  fail_device(
      "'{}' ended with status {}, and nothing was traced: the system kept our library out of it. "
      "macOS forbids injection into its own programs, /bin/sh and /usr/bin/env among them, and "
      "into "
      "those with the hardened runtime or a sandbox. Trace a program that you built, or name a "
      "Homebrew or conda interpreter directly",
      options.command[0], status);
}

}  // namespace

TraceResult trace(const TraceOptions& options) {
  TraceResult result{lab::this_mac("trace"), options.output};
  // The loader splits its list at colons and spaces, which the folder of an installation may have.
  const TemporaryFolder folder;
  fs::create_symlink(find_trace_library(), folder / kTraceLibrary);
  const std::optional<std::string> others = environment(kPreloadVariable);
  write_file(folder / "log", "");
  const lab::Words variables = {
      fmt::format("{}={}{}", kPreloadVariable, others ? *others + ":" : "",
                  (folder / kTraceLibrary).string()),
      "MILANE_TRACE_LOG=" + (folder / "log").string(),
      "MILANE_TRACE_FRAMEWORK=" + apple::framework_path(apple::Framework::neural_engine).string()};
  // Opened first, so that a long run is not lost to a path that cannot be written.
  StagedFile output(options.output);
  result.status =
      apple::run_in_foreground({options.command, variables, options.command_to_stderr}, [] {});

  const CallLog log(read_text(folder / "log"));
  if (!log.is_attached) fail_to_attach(options, log, result.status);
  output.write(lab::trace_json(log.spans));
  output.commit();
  result.calls = tally_calls(log.spans);
  result.remarks = {log.remarks.begin(), log.remarks.end()};
  if (log.spans.empty()) {
    result.remarks.emplace_back(
        "no call was seen: the program left the engine alone, reached it by another way, or did "
        "so in a child that macOS protects");
  }
  return result;
}

std::string TraceResult::text() const {
  std::vector<lab::Words> rows{{"call", "count", "failed", "ms"}};
  for (const Calls& each : calls) {
    rows.push_back({each.kind, std::to_string(each.count), std::to_string(each.failed),
                    fmt::format("{:.3f}", each.milliseconds)});
  }
  std::string text = lab::host_line(host) + format_table(rows);
  for (const std::string& remark : remarks) text += remark + "\n";
  return printable(text + "wrote " + output.string() + ", which Perfetto opens\n");
}

std::string TraceResult::json() const {
  Json report = lab::host_report(host);
  report.update({{"output", output.string()},
                 {"calls", Json::array()},
                 {"remarks", remarks},
                 {"status", status}});
  for (const Calls& each : calls) {
    report["calls"].push_back({{"kind", each.kind},
                               {"count", each.count},
                               {"failed", each.failed},
                               {"ms", each.milliseconds}});
  }
  return dump(report);
}

}  // namespace milane

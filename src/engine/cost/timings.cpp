#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/fail.h"
#include "base/text.h"
#include "engine/cost/workload.h"

namespace milane::engine {
namespace {

struct Record {
  int line = 0;
  std::vector<std::string> fields;
};

/// RFC 4180, with any line ending. Records whose fields are all empty are dropped.
std::vector<Record> read_records(std::string_view csv, char separator) {
  std::vector<Record> records;
  Record record{1, {""}};
  int line = 1;
  bool quoted = false;
  const auto end_record = [&] {
    for (std::string& field : record.fields) field = std::string(trim(field));
    if (!std::ranges::all_of(record.fields, &std::string::empty)) records.push_back(record);
    record = {line, {""}};
  };
  for (std::size_t at = 0; at < csv.size(); ++at) {
    const char c = csv[at];
    const char next = at + 1 < csv.size() ? csv[at + 1] : '\0';
    const bool ends_line = c == '\n' || (c == '\r' && next != '\n');
    line += ends_line ? 1 : 0;
    if (c == '"' && quoted && next == '"') {
      record.fields.back() += csv[++at];
    } else if (c == '"' && (quoted || trim(record.fields.back()).empty())) {
      quoted = !quoted;
    } else if (!quoted && c == separator) {
      record.fields.emplace_back();
    } else if (!quoted && ends_line) {
      end_record();
    } else {
      record.fields.back() += c;
    }
  }
  end_record();
  return records;
}

/// The names of the columns, and how to read a row by them.
class TimingColumns {
 public:
  explicit TimingColumns(const Record& header) {
    for (const std::string& field : header.fields) {
      std::string& name = names_.emplace_back(lowercase(field));
      std::ranges::replace(name, ' ', '_');
    }
  }

  bool is_complete() const {
    return std::ranges::all_of(std::array{"chip", "workload", "shape_spec", "latency_ms"},
                               [&](std::string_view name) { return index(name) < names_.size(); });
  }

  Timing read(Record record, char separator) const {
    if (separator == ';') rejoin_shape_spec(record.fields);
    const auto field = [&](std::string_view name) {
      const std::size_t at = index(name);
      return at < std::min(names_.size(), record.fields.size()) ? record.fields[at] : std::string();
    };
    std::string latency = field("latency_ms");
    // Where commas do not separate fields, spreadsheets use them as decimal points.
    if (separator != ',') std::ranges::replace(latency, ',', '.');
    const std::optional<double> ms = parse_real(latency);
    if (!ms || !std::isfinite(*ms) || *ms <= 0)
      fail("latency_ms is '{}', not a positive number such as 0.25", field("latency_ms"));
    const std::string precision = lowercase(field("precision"));
    return {
        field("chip"),
        field("os"),
        {lowercase(field("workload")), field("shape_spec"), precision.empty() ? "fp16" : precision},
        *ms,
        field("source"),
        record.line};
  }

 private:
  std::size_t index(std::string_view name) const {
    return std::ranges::find(names_, name) - names_.begin();
  }

  /// A shape_spec has semicolons of its own, and may not have been quoted.
  void rejoin_shape_spec(std::vector<std::string>& fields) const {
    const std::size_t spec = index("shape_spec");
    while (fields.size() > std::max(names_.size(), spec + 1) &&
           fields[spec + 1].find('=') != std::string::npos) {
      fields[spec] += ";" + fields[spec + 1];
      fields.erase(fields.begin() + static_cast<std::ptrdiff_t>(spec) + 1);
    }
  }

  std::vector<std::string> names_;
};

}  // namespace

std::vector<Timing> parse_timings(std::string_view csv, std::string_view what) {
  for (const char separator : {',', ';', '\t'}) {
    const std::vector<Record> records = read_records(csv, separator);
    const auto is_header = [](const Record& record) { return TimingColumns(record).is_complete(); };
    const auto header = std::ranges::find_if(records, is_header);
    if (header == records.end()) continue;
    const TimingColumns columns(*header);
    std::vector<Timing> timings;
    for (auto row = header + 1; row != records.end(); ++row) {
      // Files that were joined repeat their header.
      if (row->fields.front().starts_with('#') || is_header(*row)) continue;
      try {
        timings.push_back(columns.read(*row, separator));
      } catch (const Error& error) {
        fail("{}:{}: {}", what, row->line, error.what());
      }
    }
    return timings;
  }
  fail("{} has no header with the columns chip, workload, shape_spec and latency_ms", what);
}

std::string timings_csv(const std::vector<Timing>& timings) {
  std::string csv = "chip,os,workload,shape_spec,precision,latency_ms,source\n";
  for (const Timing& timing : timings) {
    const Workload& workload = timing.workload;
    csv += fmt::format("{},{},{},{},{},{:.5g},{}\n", csv_field(timing.chip), csv_field(timing.os),
                       csv_field(workload.kind), csv_field(workload.shape_spec),
                       csv_field(workload.precision), timing.latency_ms, csv_field(timing.source));
  }
  return csv;
}

}  // namespace milane::engine

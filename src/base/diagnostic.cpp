#include "milane/diagnostic.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace milane {
namespace {

std::size_t line_start(const Location& location) {
  if (location.offset == 0) return 0;
  return location.file->text.rfind('\n', location.offset - 1) + 1;
}

std::size_t columns_of(std::string_view text) {
  const std::string shown = printable(text);
  return std::ranges::count_if(shown, [](char c) { return (c & 0xC0) != 0x80; });
}

// Generated MIL has lines of megabytes, so only a window around the place is quoted.
std::string excerpt(const Location& location) {
  constexpr std::size_t kBefore = 70;
  constexpr std::size_t kAfter = 70;
  const std::string_view line = location.source_line();
  if (line.empty()) return {};
  const std::size_t at = std::min(location.offset - line_start(location), line.size());
  const std::size_t begin = at > kBefore ? at - kBefore : 0;
  std::string before = (begin > 0 ? "..." : "") + std::string(line.substr(begin, at - begin));
  std::ranges::replace(before, '\t', ' ');
  const std::string_view after = line.substr(at, kAfter);
  const std::size_t tildes =
      std::min<std::size_t>(std::max(location.length, 1), std::max<std::size_t>(after.size(), 1));
  return fmt::format("{:>5} | {}{}{}\n      | {}^{}\n", location.line, before, after,
                     at + kAfter < line.size() ? "..." : "", std::string(columns_of(before), ' '),
                     std::string(tildes - 1, '~'));
}

}  // namespace

std::string Location::text() const {
  if (!file) return {};
  if (line == 0) return file->path;
  if (column == 0) return fmt::format("{}:{}", file->path, line);
  return fmt::format("{}:{}:{}", file->path, line, column);
}

std::string_view Location::source_line() const {
  if (!file || line == 0 || offset > file->text.size()) return {};
  const std::string_view rest = std::string_view(file->text).substr(line_start(*this));
  return rest.substr(0, rest.find_first_of("\r\n"));
}

std::string_view name_of(Level level) {
  if (level == Level::error) return "error";
  return level == Level::warning ? "warning" : "note";
}

std::string Diagnostic::text() const {
  const std::string quoted = excerpt(location);
  std::string out = location.text();
  if (!out.empty()) out += ": ";
  out += name_of(level);
  if (!rule.empty()) out += fmt::format("[{}]", rule);
  out += fmt::format(": {}\n{}", message, quoted);
  if (quoted.empty() && !op.empty()) out += fmt::format("  op: {}\n", op);
  if (!fix.empty()) out += fmt::format("  fix: {}\n", fix);
  if (!source.empty()) out += fmt::format("  evidence: {}\n", source);
  return printable(out);
}

}  // namespace milane

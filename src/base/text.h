#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace milane {

/// Control characters other than newline and tab, and bytes that are not UTF-8, become "\x1b"
/// and the like, so that text from a model cannot drive the terminal.
std::string printable(std::string_view text);

/// Quoted where needed, and never read as a formula by a spreadsheet.
std::string csv_field(std::string_view text);

std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

/// The whole text as a number, whatever the locale. `parse_real` reads hex floats too.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_real(std::string_view text);

/// "1.5 MB" and "4.1 G", in powers of 1000.
std::string format_bytes(double bytes);
std::string format_count(double count);
/// "1 op", "2 ops".
std::string plural(std::int64_t count, std::string_view noun);
/// Rows in left-aligned columns, a line each.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// "; did you mean 'x'?" if a candidate is close to `name`, else nothing.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

}  // namespace milane

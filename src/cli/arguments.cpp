#include <cmath>
#include <optional>

#include "base/fail.h"
#include "base/text.h"
#include "cli/command.h"

namespace milane::cli {

const std::vector<std::string>& Arguments::all(std::string_view name) const {
  static const std::vector<std::string> none;
  const auto found = values_.find(name);
  return found == values_.end() ? none : found->second;
}

std::vector<std::string> Arguments::list(std::string_view name) const {
  std::vector<std::string> items;
  for (const std::string& value : all(name)) {
    for (const std::string& item : split(value, ',')) {
      if (!trim(item).empty()) items.emplace_back(trim(item));
    }
  }
  return items;
}

std::string Arguments::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? all(name).back() : std::string(fallback);
}

std::int64_t Arguments::integer(std::string_view name, std::int64_t fallback, std::int64_t least,
                                std::int64_t most) const {
  if (!has(name)) return fallback;
  const std::optional<std::int64_t> value = parse_integer(text(name));
  if (!value || *value < least || *value > most) {
    fail("{} needs a whole number from {} to {}, not '{}'", name, least, most, text(name));
  }
  return *value;
}

std::optional<double> Arguments::real(std::string_view name) const {
  if (!has(name)) return std::nullopt;
  const std::optional<double> value = parse_real(text(name));
  if (!value || !std::isfinite(*value)) fail("{} needs a number, not '{}'", name, text(name));
  return value;
}

}  // namespace milane::cli

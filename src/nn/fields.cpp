#include "nn/fields.h"

#include <cmath>

#include "base/fail.h"

namespace milane::nn {

Field Field::child(const LargeJson& json, std::string path) const {
  Field field(json, file_);
  field.path_ = std::move(path);
  return field;
}

Field Field::operator[](std::string_view key) const {
  static const LargeJson kAbsent;
  if (*this && !json_->is_object()) expected("an object");
  const auto found = json_->find(key);
  return child(found == json_->end() ? kAbsent : *found,
               fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
}

std::vector<Field> Field::list() const {
  if (*this && !json_->is_array()) expected("a list");
  std::vector<Field> elements;
  for (const LargeJson& element : *json_)
    elements.push_back(child(element, fmt::format("{}[{}]", path_, elements.size())));
  return elements;
}

std::string Field::text(std::optional<std::string_view> fallback) const {
  if (!*this && fallback) return std::string(*fallback);
  if (!json_->is_string()) expected("a string");
  return json_->get<std::string>();
}

bool Field::flag(std::optional<bool> fallback) const {
  if (!*this && fallback) return *fallback;
  if (!json_->is_boolean()) expected("true or false");
  return json_->get<bool>();
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most,
                            std::optional<std::int64_t> fallback) const {
  if (!*this && fallback) return *fallback;
  const double value = json_->is_number() ? json_->get<double>() : std::nan("");
  if (value != std::floor(value) || value < static_cast<double>(least) ||
      value > static_cast<double>(most))
    expected(fmt::format("a whole number from {} to {}", least, most));
  return static_cast<std::int64_t>(value);
}

double Field::real(std::optional<double> fallback) const {
  if (!*this && fallback) return *fallback;
  if (!json_->is_number() || json_->get<double>() < 0) expected("a number, not negative");
  return json_->get<double>();
}

void Field::reject(std::string_view complaint) const {
  if (path_.empty()) fail("{} {}", file_, complaint);
  fail("{}: \"{}\" {}", file_, path_, complaint);
}

void Field::unsupported() const {
  reject(fmt::format("is {:.100}, which milane does not implement", json_->dump()));
}

void Field::allow_only(const LargeJson& harmless) const {
  if (*this && *json_ != harmless) unsupported();
}

void Field::expected(std::string_view kind) const {
  if (!*this) reject(fmt::format("is missing; it must be {}", kind));
  reject(fmt::format("must be {}, not {:.100}", kind, json_->dump()));
}

}  // namespace milane::nn

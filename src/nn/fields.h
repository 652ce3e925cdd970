#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/large_json.h"

namespace milane::nn {

/// A JSON value from a model's files, read with checks. An error names the file and the field.
/// Null counts as absent, and a reader without a fallback throws for an absent value.
class Field {
 public:
  /// `json` outlives this and all that is read from it.
  Field(const LargeJson& json, std::string file) : json_(&json), file_(std::move(file)) {}

  explicit operator bool() const { return !json_->is_null(); }
  const LargeJson& json() const { return *json_; }
  /// A member of an object, or an absent value.
  Field operator[](std::string_view key) const;
  /// The elements of a list; none if it is absent.
  std::vector<Field> list() const;

  std::string text(std::optional<std::string_view> fallback = {}) const;
  bool flag(std::optional<bool> fallback = {}) const;
  std::int64_t integer(std::int64_t least, std::int64_t most,
                       std::optional<std::int64_t> fallback = {}) const;
  /// Finite, and not negative.
  double real(std::optional<double> fallback = {}) const;

  /// Throws "FILE: "path" `complaint`".
  [[noreturn]] void reject(std::string_view complaint) const;
  /// Throws for a value that would change the result, and that we do not implement.
  [[noreturn]] void unsupported() const;
  /// Throws unless the value is absent or `harmless`.
  void allow_only(const LargeJson& harmless) const;

 private:
  Field child(const LargeJson& json, std::string path) const;
  [[noreturn]] void expected(std::string_view kind) const;

  const LargeJson* json_;
  std::string file_;
  std::string path_;
};

}  // namespace milane::nn

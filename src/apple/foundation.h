#pragma once

// Foundation's values, to and from ours. What is made here is autoreleased: hold a `Pool`.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "apple/objc.h"
#include "base/file.h"
#include "base/function_ref.h"
#include "base/json.h"
#include "milane/error.h"

namespace milane::apple {

Id make_string(const std::string& text);
Id make_number(std::int64_t number);
/// Does not copy: the bytes must outlive the object.
Id make_data_view(Bytes bytes);
Id make_array(std::span<const Id> items);
Id make_dictionary(const std::vector<std::pair<std::string, Id>>& entries);
Id make_file_url(const fs::path& path);

/// A string's text, or any other object's description. Empty for nil.
std::string text_of(Id object);
/// Empty for anything but an array.
std::vector<Id> items_of(Id array);
/// Null for a missing key, and for anything but a dictionary.
Id value_for(Id dictionary, const std::string& key);
/// Dictionaries, arrays, strings and whole numbers; anything else by its description.
Json property_list(Id object);

/// `NSTemporaryDirectory()`, which is private to the user.
fs::path temporary_directory();

/// What a framework said when a call failed. `what()` is its own text.
class Failure : public Error {
 public:
  Failure(std::string domain, std::int64_t code, const std::string& text);
  /// From an NSError and those under it. Nil gives an empty domain.
  static Failure from(Id error);

  const std::string& domain() const { return *domain_; }
  std::int64_t code() const { return code_; }

 private:
  std::shared_ptr<const std::string> domain_;  // Shared, so a copy cannot throw.
  std::int64_t code_;
};

/// The failure that `calls` throws, if any, so that the caller can go on outside a handler: GNU's
/// runtime ends the process if an Objective-C exception is caught inside one.
std::optional<Failure> attempt(FunctionRef<void()> calls);

}  // namespace milane::apple

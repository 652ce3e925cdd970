#pragma once

// All that needs Unicode's tables, from PCRE2 and utf8proc. Texts are valid UTF-8.

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace milane::nn {

/// One of Unicode's normal forms: NFD, NFC, NFKD or NFKC.
std::string normal_form(std::string_view text, bool compose, bool compatibility);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

/// A regular expression, read as the `tokenizers` library reads it. Safe from several threads.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// The matches that are not empty, from the left, as views of `text`.
  std::vector<std::string_view> matches(std::string_view text) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace milane::nn
